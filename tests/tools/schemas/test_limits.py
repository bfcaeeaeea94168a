from tools.schemas.limits import problems_with

OPEN = {"properties": {"repo": {"type": "string"}}, "additionalProperties": True}
LIMITS = {"repo": {"enum": ["support"]}}


def test_a_limit_holds_for_another_spelling_of_its_argument():
    assert problems_with({"repo": "support", "other": "x"}, LIMITS, OPEN, {}) == []
    assert "Repo" in problems_with({"repo": "support", "Repo": "payroll"}, LIMITS, OPEN, {})[0]
