"""A model as a standalone program in Python or C. Users' text appears only inside escaped string literals."""

from __future__ import annotations

import keyword
import math
import re
import unicodedata
from collections.abc import Sequence

from pymoo_trees.errors import InputError
from pymoo_trees.exports.categories import Level, levels_of
from pymoo_trees.formula.columns import distinct
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.printing import ATOM, Printer, Text
from pymoo_trees.formula.inputs import Inputs, TimeColumn

LARGEST_LINE = 40

_PARTS = ("scores", "proba", "columns", "targets", "classes", "is", "meaning")  # follow name_
_PYTHON_NAMES = re.compile(
    "|".join([*keyword.kwlist, "np|math|float|object|str|isinstance|COLUMNS|TARGETS|CLASSES|_is|_days|__.*"])
)
_C_NAMES = re.compile(
    # Keywords, up to C23; what math.h and string.h may declare; and the program's own variables.
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|inline|int|long|register"
    "|restrict|return|short|signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|alignas"
    "|alignof|asm|bool|constexpr|false|nullptr|static_assert|thread_local|true|typeof|typeof_unqual|main|linux|unix"
    "|(a?(sin|cos|tan)(h|pi)?|atan2|exp(2|10|m1)?|log(2|10|1p|b)?|ilogb|frexp|ldexp|modf|scalbl?n?|cbrt|fabs|hypot|pow"
    "|sqrt|erfc?|[lt]?gamma|ceil|floor|nearbyint|l{0,2}(rint|round)|trunc|fmod|remainder|remquo|copysign|nan|drem"
    "|next(after|toward)|fdim|fmax|fmin|fma|finite|significand|[jy][01n]|isnan|isinf|ffsl?)[fl]?"
    "|fpclassify|signbit|signgam|is(finite|normal|unordered|(greater|less)(equal)?|lessgreater)|r?index|b(copy|zero|cmp)"
    "|(str|stp)n?(cpy|cat|cmp|casecmp|len|dup)|str(r?chr|c?spn|pbrk|str|tok|coll|xfrm|error|sep|signal)(_[lr])?"
    "|mem(c?cpy|move|cmp|chr|set)|NAN|INFINITY|NULL|HUGE_VAL[FL]?|(FP|MATH|M)_[A-Z0-9_]+|math_errhandling"
    "|(size|float|double|locale)_t|_[_A-Z].*"
)

_PYTHON_INDICATOR = r'''
def _is(cells, category, exactly=False, gap=0.0):
    """1 where a cell names the category, even as 2.0 for 2, TRUE for True or with stray spaces, and otherwise 0."""
    import decimal
    import functools
    import numbers
    import re
    import unicodedata

    @functools.lru_cache(None)
    def meaning(label):
        text = " ".join(unicodedata.normalize("NFC", label).split()).removesuffix(" 00:00:00")
        if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*|,[0-9]{1,2})?([eE][+-][0-9]{1,3})?", text):
            return decimal.Decimal(text.replace(",", "."))
        return text.lower() if text.lower() in ("true", "false") else text

    def matches(cell):
        if not cell.strip() if isinstance(cell, str) else str(cell) in ("None", "nan", "<NA>", "NaT"):
            return gap
        label = str(cell).removesuffix(".0") if isinstance(cell, numbers.Real) else str(cell)
        return label == category or (not exactly and meaning(label) == meaning(category))

    return np.vectorize(matches, otypes=[float])(np.where(np.ma.getmask(cells), None, np.asarray(cells, object)))
'''
_PYTHON_DAYS = '''
def _days(cells, origin, zone):
    """Dates, or text such as 2024-01-31 14:00, as days since the origin. With none, durations or 1:30:00 as days."""
    import datetime
    import zoneinfo

    def days(cell):
        if str(cell).strip() in ("", "None", "nan", "<NA>", "NaT"):
            return np.nan
        if origin is None and not isinstance(cell, datetime.timedelta):
            hours, minutes, seconds = map(float, str(cell).split(":"))
            return np.copysign(abs(hours) * 3600 + minutes * 60 + seconds, hours) / 86400
        if origin is None:
            return cell.total_seconds() / 86400
        moment = datetime.datetime.fromisoformat(str(cell))
        if moment.tzinfo and zone:
            moment = moment.astimezone(zoneinfo.ZoneInfo(zone))
        return (moment.replace(tzinfo=None) - datetime.datetime.fromisoformat(origin)).total_seconds() / 86400

    cells = np.asarray(cells)
    if cells.dtype.kind in "mM":
        cells = cells.astype(cells.dtype.kind + "8[us]")
    return np.vectorize(days, otypes=[float])(cells.astype(object))
'''
_C_INDICATOR = r"""/* What a label means, whether it says 2 or 2.0, True or TRUE, and whatever its spaces. */
static long NAME_meaning(const char *label, char out[SIZE]) {
    size_t n = 0, start, end, whole, places = 0, kept = 1;
    long power = 0;
    for (; *label && n < SIZE - 4; label++) {
        const int is_wide_space = strncmp(label, "\302\240", 2) == 0;
        label += is_wide_space;
        if (!is_wide_space && !strchr(" \t\n\v\f\r", *label)) out[++n] = *label;
        else if (n && out[n] != ' ') out[++n] = ' ';
    }
    if (n && out[n] == ' ') n--;
    if (n > 9 && memcmp(out + n - 8, " 00:00:00", 9) == 0) n -= 9;
    out[0] = '"'; /* the mark of text. A number is its sign, its digits, and the power of ten that is returned */
    out[n + 1] = 0;
    for (int k = 0; k < 2; k++) {
        const char *word = k ? "true" : "false";
        for (end = 0; word[end] && (out[end + 1] | 32) == word[end];) end++;
        if (!word[end] && end == n) memcpy(out + 1, word, n);
    }
    start = 1 + (out[1] == '+' || out[1] == '-');
    if (!(whole = strspn(out + start, "0123456789"))) return 0;
    end = start + whole;
    if (out[end] == '.' || out[end] == ',') {
        places = strspn(out + end + 1, "0123456789");
        if (out[end] == ',' && (places < 1 || places > 2)) return 0;
        end += 1 + places;
    }
    if (out[end]) {
        if (!strchr("eE", out[end]) || n < end + 2 || n > end + 4 || !strchr("+-", out[end + 1])) return 0;
        if (strspn(out + end + 2, "0123456789") < n - end - 1) return 0;
        for (size_t k = end + 2; k <= n; k++) power = 10 * power + (out[k] - '0');
        if (out[end + 1] == '-') power = -power;
    }
    out[0] = out[1] == '-' ? '-' : '+';
    for (size_t k = start; k < end; k++)
        if (k != start + whole && (kept > 1 || out[k] != '0')) out[kept++] = out[k];
    for (; kept > 1 && out[kept - 1] == '0'; kept--) power++;
    out[kept] = 0;
    if (kept == 1) out[0] = '0';
    return kept == 1 ? 0 : power - (long)places;
}

static int NAME_is(const char *cell, const char *category) {
    char a[SIZE], b[SIZE];
    return cell && NAME_meaning(cell, a) == NAME_meaning(category, b) && strcmp(a, b) == 0;
}
"""
_PYTHON_CLASSIFIER = """
def {name}({arguments}):
    scores = {name}_scores({arguments})
    best = np.where(np.isnan(scores).any(axis=-1), -1, np.argmax(scores{handicap}, axis=-1))
    return np.array([*CLASSES, None], object)[best]


def {name}_proba({arguments}):
    scores = np.clip({name}_scores({arguments}), -1e300, 1e300)
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
"""
_C_GAP = r'!{0} || !{0}[strspn({0}, " \t\n\v\f\r")] ? NAN : '
_C_CLASSIFIER = """\
/* The position of the predicted class in {name}_classes, or -1 if the formula has no value here. */
int {name}({parameters}) {{
    double scores[{n}];
    int best = 0;
    {name}_scores({arguments}scores);{handicap}
    for (int k = 0; k < {n}; k++) {{
        if (isnan(scores[k])) return -1;
        if (scores[k] > scores[best]) best = k;
    }}
    return best;
}}

void {name}_proba({parameters_and_out}) {{
    double top = -INFINITY, total = 0.0;
    {name}_scores({arguments}out);
    for (int k = 0; k < {n}; k++) {{
        out[k] = out[k] > 1e300 ? 1e300 : out[k] < -1e300 ? -1e300 : out[k];
        top = fmax(top, out[k]);
    }}
    for (int k = 0; k < {n}; k++) total += out[k] = exp(out[k] - top);
    for (int k = 0; k < {n}; k++) out[k] /= total;
}}
"""


class _NumpyPrinter(Printer):
    languages = ("numpy",)
    prefix = "np."


class _CPrinter(Printer):
    languages = ("c",)

    def number(self, value: float) -> Text:
        return "NAN" if math.isnan(value) else "INFINITY" if math.isinf(value) else repr(float(value)), ATOM

    def power(self, base: Text, exponent: Text) -> Text:
        return f"pow({base[0]}, {exponent[0]})", ATOM

    def fill(self, value: str, default: str) -> str:
        return f"(isnan({value}) ? {default} : {value})"


class _Signature:
    """The identifiers for the columns that an expression uses, and for their indicators."""

    def __init__(self, expression: Expression, inputs: Inputs, name: str, reserved: re.Pattern[str]) -> None:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise InputError(f"The function's name must be one word of ASCII letters, digits and _, not {name!r}.")
        if reserved.fullmatch(name):
            raise InputError(f"The function cannot be called {name!r}, a name that the language or the program uses.")
        columns = sorted({inputs.column_of[index] for index in expression.inputs})
        indicators = levels_of(inputs, expression.inputs)
        self.columns = [inputs.schema[at] for at in columns]
        texts = [*(column.name for column in self.columns), *(inputs.names[index] for index in indicators)]
        own = [name, *(f"{name}_{part}" for part in _PARTS)]
        identifiers = distinct([*own, *map(_identifier, texts)], "_")[len(own) :]
        self.arguments = identifiers[: len(columns)]
        argument_of = dict(zip(columns, self.arguments, strict=True))
        self.variables = {index: argument_of[inputs.column_of[index]] for index in expression.inputs}
        self.indicators = [
            (variable, self.variables[index], indicators[index])
            for index, variable in zip(indicators, identifiers[len(columns) :], strict=True)
        ]
        self.variables.update(zip(indicators, identifiers[len(columns) :], strict=True))


def python(
    expression: Expression, inputs: Inputs, name: str, targets: Sequence[str], classes: list | None, margin: float
) -> str:
    signature = _Signature(expression, inputs, name, _PYTHON_NAMES)
    assignments, results = _NumpyPrinter(signature.variables).program(expression, LARGEST_LINE)
    arguments = ", ".join(signature.arguments)
    head = [
        '"""A model made by pymoo-trees. The arguments are the COLUMNS, each one value or an array of values."""\n',
        "import math\n\n" * ("math." in repr([assignments, results])) + "import numpy as np\n",
        f"COLUMNS = {[column.name for column in signature.columns]!r}",
        f"TARGETS = {list(targets)!r}" if classes is None else f"CLASSES = {[_literal(label) for label in classes]!r}",
    ]
    body = [
        f"{argument} = _days({argument}, {column.origin!r}, {column.zone!r})"
        if isinstance(column, TimeColumn)
        else f"{argument} = np.ma.asarray({argument}, float).filled(np.nan)"
        for argument, column in zip(signature.arguments, signature.columns, strict=True)
        if not column.categories
    ]
    for variable, argument, level in signature.indicators:
        options = ", exactly=True" * level.is_exact + ", gap=np.nan" * level.refuses_gaps
        body.append(f"{variable} = _is({argument}, {level.label!r}{options})")
    body += map(" = ".join, assignments)
    if len(results) == 1 and classes is None:
        body.append(f"return {results[0]}")
    else:
        body += ["results = [", *(f"    {text}," for text in results), "]"]
        body.append("return np.stack(np.broadcast_arrays(*results), axis=-1)")
    define = f'\n@np.errstate(all="ignore")\ndef {name}{"" if classes is None else "_scores"}({arguments}):'
    parts = ["\n".join(head) + "\n", "\n    ".join([define, *body]) + "\n"]
    if classes is not None:
        parts.append(
            _PYTHON_CLASSIFIER.format(name=name, arguments=arguments, handicap=f" - [0, {margin!r}]" * bool(margin))
        )
    if any(isinstance(column, TimeColumn) for column in signature.columns):
        parts.append(_PYTHON_DAYS)
    return "\n".join([*parts, _PYTHON_INDICATOR] if signature.indicators else parts)


def c(
    expression: Expression, inputs: Inputs, name: str, targets: Sequence[str], classes: list | None, margin: float
) -> str:
    signature = _Signature(expression, inputs, name, _C_NAMES)
    assignments, results = _CPrinter(signature.variables).program(expression, LARGEST_LINE)
    parameters = [
        f"const char *{argument}" if column.categories else f"double {argument}"
        for argument, column in zip(signature.arguments, signature.columns, strict=True)
    ]
    plain, with_out = ", ".join(parameters) or "void", ", ".join([*parameters, f"double out[{len(results)}]"])
    parts = [
        "/* A model made by pymoo-trees, in C99. A missing number is NAN and a missing category is NULL. */\n"
        "#include <math.h>\n#include <string.h>\n",
        _c_list(f"{name}_columns", [column.name for column in signature.columns])
        + (_c_list(f"{name}_targets", targets) if classes is None else _c_list(f"{name}_classes", classes)),
    ]
    for argument, column in zip(signature.arguments, signature.columns, strict=True):
        if isinstance(column, TimeColumn):
            parts.append(f"/* {argument} is {column.meaning}. */\n")
    if labels := [level.label for _, _, level in signature.indicators if not level.is_exact]:
        room = 64 + 3 * max(len(label.encode(errors="replace")) for label in labels)
        parts.append(_C_INDICATOR.replace("SIZE", str(room)).replace("NAME", name))
    body = [
        f"const double {variable} = {_C_GAP.format(cell) * level.refuses_gaps}{_c_test(name, cell, level)};"
        for variable, cell, level in signature.indicators
    ]
    body += [f"const double {step} = {text};" for step, text in assignments]
    if len(results) == 1 and classes is None:
        body = [f"double {name}({plain}) {{", *body, f"return {results[0]};"]
    else:
        define = f"void {name}{'' if classes is None else '_scores'}({with_out}) {{"
        body = [define, *body, *(f"out[{at}] = {text};" for at, text in enumerate(results))]
    parts.append("\n    ".join(body) + "\n}\n")
    if classes is not None:
        arguments = "".join(f"{argument}, " for argument in signature.arguments)
        fields = {"parameters": plain, "parameters_and_out": with_out, "arguments": arguments, "n": len(results)}
        parts.append(
            _C_CLASSIFIER.format(name=name, handicap=f"\n    scores[1] -= {margin!r};" * bool(margin), **fields)
        )
    return "\n".join(parts)


def _identifier(text: str) -> str:
    """The prefix keeps every name clear of keywords, macros and the program's own names."""
    letters = unicodedata.normalize("NFKD", text.replace("ß", "ss")).encode("ascii", "ignore").decode()
    word = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")[:40]
    return word if re.fullmatch(r"x[0-9]*", word) else f"x_{word}"


def _literal(label: object) -> object:
    is_plain = type(label) in (str, int, bool) or (type(label) is float and math.isfinite(label))
    return label if is_plain else str(label)


def _c_test(name: str, cell: str, level: Level) -> str:
    if level.is_exact:
        return f"{cell} && strcmp({cell}, {_c_string(level.label)}) == 0"
    # C knows nothing of Unicode, so it is told both ways to write an accent.
    tidied = (unicodedata.normalize(formula, " ".join(level.label.split())) for formula in ("NFC", "NFD"))
    return " || ".join(f"{name}_is({cell}, {_c_string(text)})" for text in dict.fromkeys([level.label, *tidied]))


def _c_string(text: object) -> str:
    data = str(text).encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data) + '"'


def _c_list(name: str, texts: Sequence[object]) -> str:
    return f"const char *const {name}[] = {{{', '.join([*map(_c_string, texts), 'NULL'])}}};\n"
