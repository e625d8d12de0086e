"""Arithmetic on columns, as trees of a fixed list of functions. Nothing is run as code."""

import ast
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline

from surefit.arrays import Floats
from surefit.design.cells import codes_of, numbers_of, require_no_infinity
from surefit.design.encoding import Column
from surefit.design.table import Table
from surefit.errors import InputError, unknown

UNARY: dict[str, Callable[..., Floats]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp,
    "sqrt": np.sqrt, "abs": np.abs, "sin": np.sin, "cos": np.cos,
}  # fmt: skip
BINARY: dict[str, Callable[..., Floats]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal,
    "minimum": np.minimum, "maximum": np.maximum,
}  # fmt: skip
OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Lt: "<",
    ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==",
}  # fmt: skip
# How many arguments each function has.
ARITY = {"number": 0, "column": 0, "level": 0, "spline": 1}
ARITY |= dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2)
CALLABLE = [*UNARY, "minimum", "maximum", "I", "center", "scale"]
WHOLE = "bs", "poly", "C"  # give several columns, so they cannot be inside another function
DEEPEST = 80  # functions within functions: a saved model cannot hold many more


@dataclass(frozen=True)
class Expression:
    """A function of its arguments; or a number, a column, or the indicator of a column's level."""

    function: str
    arguments: tuple["Expression", ...] = ()
    value: float = 0.0  # of a number
    column: str = ""
    level: str = ""
    knots: tuple[float, ...] = ()  # of a spline, which is level beyond them
    coefficients: tuple[float, ...] = ()  # of its B-splines; their count gives the degree

    def __post_init__(self) -> None:
        if ARITY.get(self.function) != len(self.arguments):
            raise ValueError(f"a formula has no function {self.function!r} of so many arguments")
        if self.function == "spline":
            self._spline()

    def _spline(self) -> Callable[[Floats], Floats]:
        degree = len(self.knots) - len(self.coefficients) - 1
        curve = BSpline(self.knots, self.coefficients, degree)
        return lambda values: curve(values.clip(self.knots[0], self.knots[-1]))

    def parts(self) -> list["Expression"]:
        """Itself and all within it."""
        return [self, *(part for one in self.arguments for part in one.parts())]

    def on(self, table: Table, categories: Mapping[str, Column], name: str) -> Floats:
        """(n,) with NaN where a value is missing, or a level new. `name` is for messages."""
        if self.function == "number":
            return np.full(len(table), self.value)
        if self.function == "column":
            values = numbers_of(table, table.find(self.column))
            require_no_infinity(table, self.column, values)
            return np.asarray(values, float)
        if self.function == "level":
            column = categories[self.column]
            places = {level: int(level == self.level) for level in column.levels}
            places |= {label: places[level] for label, level in column.aliases}
            codes = codes_of(table.cells(table.find(self.column)), places, True)[0]
            return np.where(codes < 0, np.nan, codes)
        given = [one.on(table, categories, name) for one in self.arguments]
        function = self._spline() if self.function == "spline" else (UNARY | BINARY)[self.function]
        with np.errstate(all="ignore"):
            values, is_missing = function(*given), np.isnan(given).any(axis=0)
        for row in np.flatnonzero(~np.isfinite(values) & ~is_missing)[:1]:
            shown = " and ".join(f"{one[row]:g}" for one in given)
            raise InputError(
                f"{name!r} has no finite value at {table.place(row)}, where {self.function} gets "
                f"{shown}. Change the formula, or leave out such rows."
            )
        return np.where(is_missing, np.nan, values)


def number(value: float) -> Expression:
    return Expression("number", value=float(value))


def applied(function: str, *arguments: Expression) -> Expression:
    return Expression(function, arguments)


class Reader:
    """Turns the text of one factor into expressions, learning what it must from the table."""

    def __init__(self, text: str, table: Table) -> None:
        self.text, self.table, self.quoted = text, table, dict[str, str]()
        try:
            self.root = ast.parse(re.sub("`([^`]*)`", self._unquoted, text), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise self.refusal("it is not an expression") from None
        nodes: list[ast.AST] = [self.root]
        for _ in range(DEEPEST):
            nodes = [child for node in nodes for child in ast.iter_child_nodes(node)]
        if nodes:
            raise self.refusal(f"that is over {DEEPEST} operations deep. Make it a column first")

    def _unquoted(self, match: re.Match[str]) -> str:
        name = "_" * len(self.text) + str(len(self.quoted))  # longer than any name in the text
        self.quoted[name] = match[1]
        return name

    def refusal(self, why: str) -> InputError:
        return InputError(f"The formula has {self.text!r}, but {why}.")

    @staticmethod
    def called(node: ast.expr) -> str:
        """The function's name, if it is a call."""
        return (
            re.sub(r"^(np|numpy)\.", "", ast.unparse(node.func))
            if isinstance(node, ast.Call)
            else ""
        )

    def arguments(self, node: ast.expr, count: int, *settings: str) -> list[ast.expr | None]:
        """Of a call: so many by position, then the settings, by position or by name."""
        assert isinstance(node, ast.Call)
        named = dict(zip(settings, node.args[count:], strict=False))
        named |= {str(one.arg): one.value for one in node.keywords}
        if not count <= len(node.args) <= count + len(settings) or named.keys() - {*settings}:
            more = f", and then {' and '.join(settings)}" if settings else ""
            raise self.refusal(
                f"{self.called(node)} takes {count} argument{'s' * (count > 1)}{more}"
            )
        return [*node.args[:count], *map(named.get, settings)]

    def column(self, node: ast.expr | None) -> str:
        if not isinstance(node, ast.Name | ast.Attribute):
            raise self.refusal("a column's name is needed there. Put an awkward one in backticks")
        return self.table.find(self.quoted.get(name := ast.unparse(node), name))

    def count(self, node: ast.expr | None, default: int, least: int) -> int:
        value = default if node is None else getattr(node, "value", None)
        if type(value) is not int or not least <= value <= max(len(self.table), least):
            raise self.refusal(f"it needs a whole number from {least} to the number of rows")
        return value

    def values(self, expression: Expression) -> Floats:
        """Those that are present."""
        values = expression.on(self.table, {}, self.text)
        if len(np.unique(values := values[~np.isnan(values)])) < 2:
            raise self.refusal("that does not vary")
        return values

    def scaled(self, inner: Expression, by_spread: bool = True) -> Expression:
        values = self.values(inner)
        centred = applied("-", inner, number(values.mean()))
        return applied("/", centred, number(values.std(ddof=1))) if by_spread else centred

    def expression(self, node: ast.expr | None) -> Expression:
        match node:
            case ast.Constant(int() | float() as value) if value <= sys.float_info.max:
                return number(value)
            case ast.Name() | ast.Attribute():
                return Expression("column", column=self.column(node))
            case ast.UnaryOp(ast.USub(), inner):
                return applied("-", number(0), self.expression(inner))
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in OPERATORS:
                return applied(OPERATORS[type(sign)], self.expression(a), self.expression(b))
            case ast.Call():
                if (name := self.called(node)) in WHOLE:
                    raise self.refusal(f"{name} cannot be inside another function")
                if name not in CALLABLE:
                    raise unknown("function in the formula", name, [*WHOLE, *CALLABLE])
                given = [self.expression(one) for one in self.arguments(node, ARITY.get(name, 1))]
                if name in ("center", "scale"):
                    return self.scaled(given[0], name == "scale")
                return given[0] if name == "I" else applied(name, *given)
        raise self.refusal("only columns, numbers, arithmetic and a few functions may be used")

    def basis(self) -> list[Expression]:
        """Its columns: several for a spline or a polynomial."""
        if (name := self.called(self.root)) == "poly":
            inner, degree = self.arguments(self.root, 1, "degree")
            scaled, most = self.scaled(self.expression(inner)), self.count(degree, 1, 1)
            return [applied("**", scaled, number(power + 1)) for power in range(most)]
        if name != "bs":
            return [self.expression(self.root)]
        inner, df, degree = self.arguments(self.root, 1, "df", "degree")
        order, x = self.count(degree, 3, 1), self.expression(inner)
        levels = np.linspace(0, 1, self.count(df, order, order) - order + 2)
        knots = np.pad(np.unique(np.quantile(self.values(x), levels)), order, "edge").tolist()
        return [
            Expression("spline", (x,), knots=tuple(knots), coefficients=tuple(one))
            for one in np.eye(len(knots) - order - 1)[1:].tolist()
        ]
