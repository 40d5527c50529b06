"""Programs that show how to use Lite. Those in c/ share the digits."""
