"""Decimal arithmetic over a parsed expression, so 0.1 + 0.2 is 0.3. Nothing is ever executed."""

import ast
import decimal
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from tools import ToolError, tool

# A fixed precision bounds the work: 9**9**9**9 overflows at once.
_CONTEXT = decimal.Context(prec=60, Emax=9999, Emin=-9999)
_SHOWN = decimal.Context(prec=50)
_SPELLINGS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi"})
_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
_CONSTANTS = {"pi": _PI, "e": Decimal(1).exp(_CONTEXT)}


def _floor(number: Decimal) -> Decimal:
    return number.to_integral_value(decimal.ROUND_FLOOR)


def _round(number: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), decimal.ROUND_HALF_UP)


def _in_floats(function: Callable[[Decimal], float]) -> Callable[[Decimal], Decimal]:
    return lambda number: Decimal(f"{function(number):.15g}")


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: _floor(a / b),
    ast.Mod: lambda a, b: (a % b + b) % b,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "floor": _floor,
    "ceil": lambda number: -_floor(-number),
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "ln": Decimal.ln,
    "log10": Decimal.log10,
    **{name: _in_floats(getattr(math, name)) for name in ("sin", "cos", "tan")},
}


@tool(read_only=True)
def do_arithmetic(expression: Annotated[str, Field(max_length=2000)]) -> str:
    """Calculate a math expression: add, subtract, multiply, divide, percentages, powers, roots.

    Args:
        expression: Such as (1200 * 0.15) / 12 or sqrt(2) ** 3. No units or thousands separators.
    """
    text = " ".join(expression.translate(_SPELLINGS).split())
    try:
        if re.search(r"% ?[-+]", text):  # 15% + 3 would be read as the remainder of 15 and +3.
            raise SyntaxError
        with decimal.localcontext(_CONTEXT):
            value = _evaluate(ast.parse(text, mode="eval").body, text.encode())
            if not value.is_finite():
                raise ArithmeticError
    except ZeroDivisionError:
        raise ToolError("That divides by zero.") from None
    except decimal.Overflow:
        raise ToolError("The result is too large.") from None
    except ArithmeticError:
        raise ToolError("That has no result that can be calculated.") from None
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        allowed = f"numbers, + - * / // % **, brackets, pi, e and {', '.join(_FUNCTIONS)}"
        raise ToolError(f"That can't be read. Use only {allowed}. Write 15% as 0.15.") from None
    value = value.normalize(_SHOWN)
    return f"{value:f}" if abs(value.adjusted()) < _SHOWN.prec else str(value)


def _evaluate(node: ast.expr, text: bytes) -> Decimal:
    match node:
        case ast.Constant(value=int() | float()) if not isinstance(node.value, bool):
            # From the text, since the parser has already rounded it to a float.
            return +Decimal(text[node.col_offset : node.end_col_offset].decode())
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            function, operands = _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            function, operands = _OPERATORS[type(op)], [operand]
        case ast.Call(ast.Name(id=name), operands, []) if name in _FUNCTIONS:
            function = _FUNCTIONS[name]
        case _:
            raise SyntaxError
    return Decimal(function(*(_evaluate(operand, text) for operand in operands)))
