from tools import operators


def test_the_page_of_operators_is_current():
    assert operators.PAGE.read_text() == operators.page(), "run `python -m tools.operators`"
