"""Excel's functions: how many arguments each takes, and what it does with them."""

from dataclasses import dataclass
from enum import StrEnum

from xlsxwriter.worksheet import FUTURE_FUNCTIONS

MAX_ARGUMENTS = 255

PREFIXES = {name: "_xlfn._xlws." if kind == 2 else "_xlfn." for name, kind in FUTURE_FUNCTIONS.items()}
"""What a file puts before the name of each newer function."""


def names(text: str) -> frozenset[str]:
    """Return the words of a text, for writing a set of functions without quotes."""
    return frozenset(text.split())


GIVE_ARRAYS = names(
    """ANCHORARRAY BYCOL BYROW CHOOSECOLS CHOOSEROWS DROP EXPAND FILTER FREQUENCY GROUPBY GROWTH HSTACK LINEST
    LOGEST MAKEARRAY MAP MINVERSE MMULT MODE.MULT MUNIT PIVOTBY RANDARRAY SCAN SEQUENCE SORT SORTBY TAKE
    TEXTSPLIT TOCOL TOROW TRANSPOSE TREND UNIQUE VSTACK WRAPCOLS WRAPROWS"""
)


class Parameter(StrEnum):
    """What a function wants as one argument."""

    VALUE = "v"
    NUMBER = "n"
    """One value. A text such as "1,234.5" or "2024-01-31" is read as its number."""
    TEXT = "t"
    """One value. A number is read as its text."""
    CRITERION = "c"
    KEY = "k"
    """One value to look up."""
    RESULT = "p"
    """Handed on as the function's own result, like a branch of IF."""
    RANGE = "r"
    ARRAY = "a"
    """A range, on which operators work cell by cell even in an ordinary formula."""

    @property
    def is_single(self) -> bool:
        return not (self.is_whole or self is Parameter.RESULT)

    @property
    def is_whole(self) -> bool:
        return self in (Parameter.RANGE, Parameter.ARRAY)


@dataclass(frozen=True, slots=True)
class Signature:
    """A function's parameters. The last `period` of them may be repeated."""

    parameters: tuple[Parameter, ...]
    required: int
    period: int

    @classmethod
    def of(cls, text: str) -> "Signature":
        """Read a letter for each parameter, with "|" before the optional ones and a "*" for each that repeats."""
        required, _, optional = text.rstrip("*").partition("|")
        return cls(tuple(map(Parameter, required + optional)), len(required), text.count("*"))

    def parameter(self, position: int) -> Parameter:
        """Return what is wanted at a position, counted from 0."""
        past = position - len(self.parameters)
        if past < 0:
            return self.parameters[position]
        return self.parameters[past % self.period - self.period] if self.period else Parameter.VALUE

    @property
    def most(self) -> int:
        return MAX_ARGUMENTS if self.period else len(self.parameters)


_BY_SIGNATURE = {
    "": "FALSE NA NOW PI RAND TODAY TRUE",
    "n": """ABS ACOS ACOSH ACOT ASIN ASINH ATAN ATANH CHAR COS COSH COT CSC DATEVALUE DAY DEGREES EVEN EXP FACT
        FACTDOUBLE GAMMA GAMMALN HOUR INT ISEVEN ISODD ISOWEEKNUM LN LOG10 MINUTE MONTH MUNIT NORM.S.INV
        NORMSDIST NORMSINV ODD RADIANS SEC SECOND SIGN SIN SINH SQRT SQRTPI TAN TANH TIMEVALUE UNICHAR VALUE YEAR""",
    "n|n": "DOLLAR LOG ROMAN TRUNC WEEKDAY WEEKNUM DEC2BIN DEC2HEX DEC2OCT",
    "n|nn": "CEILING.MATH FIXED FLOOR.MATH",
    "nn": """ATAN2 BITAND BITOR BITXOR CEILING COMBIN COMBINA DAYS EDATE EFFECT EOMONTH FLOOR MOD MROUND NOMINAL
        NORM.S.DIST PERMUT POWER QUOTIENT RANDBETWEEN ROUND ROUNDDOWN ROUNDUP T.INV T.INV.2T""",
    "nn|n": "BASE DAYS360 YEARFRAC",
    "nnn": "CONFIDENCE.NORM DATE NORM.INV NORMINV PDURATION POISSON.DIST RRI SLN STANDARDIZE T.DIST TIME",
    "nnnn": "BINOM.DIST BINOMDIST ISPMT NORM.DIST NORMDIST SYD",
    "nnn|nn": "FV NPER PMT PV",
    "nnn|nnn": "RATE",
    "nnnn|n": "DB DDB",
    "nnnn|nn": "IPMT PPMT",
    "nnnnnn": "CUMIPMT CUMPRINC",
    "nnt": "DATEDIF",
    "nt": "TEXT",
    "ntt": "CONVERT",
    "nn|nvt": "ADDRESS",
    "nn|a": "NETWORKDAYS WORKDAY",
    "nn|va": "NETWORKDAYS.INTL WORKDAY.INTL",
    "n|nnn": "SEQUENCE",
    "|nnnnv": "RANDARRAY",
    "t": "ARABIC BIN2DEC CLEAN CODE ENCODEURL HEX2DEC INFO LEN LENB LOWER OCT2DEC PROPER TRIM UNICODE UPPER",
    "t|n": "LEFT LEFTB RIGHT RIGHTB",
    "t|v": "HYPERLINK INDIRECT",
    "t|tt": "NUMBERVALUE",
    "t|t*": "CONCATENATE",
    "tn": "DECIMAL REPT",
    "tt": "EXACT",
    "tt|n": "FIND FINDB SEARCH SEARCHB",
    "tnn": "MID MIDB",
    "ttt|n": "SUBSTITUTE",
    "tnnt": "REPLACE REPLACEB",
    "ta|nnnv": "TEXTAFTER TEXTBEFORE",
    "ta|avnv": "TEXTSPLIT",
    "t|r": "CELL",
    "v": "ERROR.TYPE ISBLANK ISERR ISERROR ISLOGICAL ISNA ISNONTEXT ISNUMBER ISTEXT N NOT T",
    "vp|p": "IF",
    "vv": "IFERROR IFNA",
    "vp|vp**": "IFS",
    "np|p*": "CHOOSE",
    "vvv|v*": "SWITCH",
    "|r": "COLUMN ROW SHEET SHEETS",
    "r": "AREAS COUNTBLANK FORMULATEXT ISFORMULA ISREF ANCHORARRAY TYPE",
    "r|r*": """AND AVEDEV AVERAGE AVERAGEA CONCAT COUNT COUNTA DEVSQ GCD GEOMEAN HARMEAN KURT LCM MAX MAXA MEDIAN
        MIN MINA OR PRODUCT SKEW STDEV STDEV.P STDEV.S STDEVA STDEVP SUM SUMSQ VAR VAR.P VAR.S VARA VARP XOR""",
    "rn": """LARGE PERCENTILE PERCENTILE.EXC PERCENTILE.INC QUARTILE QUARTILE.EXC QUARTILE.INC SMALL TRIMMEAN""",
    "rn|n": "PERCENTRANK PERCENTRANK.EXC PERCENTRANK.INC",
    "nr|n": "RANK RANK.AVG RANK.EQ",
    "nr|r*": "NPV SUBTOTAL",
    "rnn|nn": "OFFSET",
    "rvr|r*": "TEXTJOIN",
    "rvr": "DAVERAGE DCOUNT DCOUNTA DGET DMAX DMIN DPRODUCT DSTDEV DSUM DVAR",
    "rc": "COUNTIF",
    "rc|r": "AVERAGEIF SUMIF",
    "rc|rc**": "COUNTIFS",
    "rrc|rc**": "AVERAGEIFS MAXIFS MINIFS SUMIFS",
    "kr|n": "MATCH",
    "krn|v": "HLOOKUP VLOOKUP",
    "ka|a": "LOOKUP",
    "ka|nn": "XMATCH",
    "kaa|pnn": "XLOOKUP",
    "a": "COLUMNS MDETERM MINVERSE ROWS TRANSPOSE",
    "a|n": "IRR",
    "a|nv": "TOCOL TOROW",
    "a|vv": "UNIQUE",
    "a|aav": "GROWTH LINEST LOGEST SORT TREND",
    "a|a*": "HSTACK LAMBDA MODE MODE.MULT MODE.SNGL SUMPRODUCT VSTACK",
    "an|n": "DROP TAKE",
    "an|v": "WRAPCOLS WRAPROWS",
    "an|nn": "INDEX",
    "an|nv": "EXPAND",
    "ann": "MIRR",
    "aa": """BYCOL BYROW CORREL COVAR COVARIANCE.P COVARIANCE.S FREQUENCY INTERCEPT MMULT PEARSON RSQ SLOPE STEYX
        SUMX2MY2 SUMX2PY2 SUMXMY2""",
    "aa|a": "FILTER REDUCE SCAN",
    "aa|n": "XIRR",
    "aa|a*": "CHOOSECOLS CHOOSEROWS MAP SORTBY",
    "aaa|a*": "GROUPBY LET PIVOTBY",
    "naa": "FORECAST FORECAST.LINEAR XNPV",
    "nna": "MAKEARRAY",
    "nna|a*": "AGGREGATE",
}

SIGNATURES = {name: Signature.of(text) for text, group in _BY_SIGNATURE.items() for name in group.split()}
"""The functions in common use. Others, such as macros, are taken on trust."""

_UNKNOWN = Signature.of("|r*")


def signature_of(function: str) -> Signature:
    return SIGNATURES.get(function, _UNKNOWN)
