"""What an app needs around its sessions: an executor, queues and single ops."""
