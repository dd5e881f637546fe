"""What Excel's functions do with a range or an array."""

from collections.abc import Container

from xlsxwriter.worksheet import FUTURE_FUNCTIONS


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


PREFIXES = {name: "_xlfn._xlws." if kind == 2 else "_xlfn." for name, kind in FUTURE_FUNCTIONS.items()}
"""What a file puts before the name of each newer function."""

GIVE_ARRAYS = _names(
    """ANCHORARRAY BYCOL BYROW CHOOSECOLS CHOOSEROWS DROP EXPAND FILTER FREQUENCY GROUPBY HSTACK LINEST
    MAKEARRAY MAP MINVERSE MMULT PIVOTBY RANDARRAY SCAN SEQUENCE SORT SORTBY TAKE TEXTSPLIT TOCOL TOROW
    TRANSPOSE TREND UNIQUE VSTACK WRAPCOLS WRAPROWS"""
)

FORCE_ARRAYS = GIVE_ARRAYS | _names("AGGREGATE INDEX LET LOOKUP SUMPRODUCT XLOOKUP XMATCH")
"""These work out their arguments on whole ranges, even in an ordinary formula."""

WORK_CELL_BY_CELL = _names(
    """ABS CEILING DATE DAY DAYS EXACT EXP FIND FLOOR HOUR INT ISBLANK ISERR ISERROR ISLOGICAL ISNA
    ISNONTEXT ISNUMBER ISTEXT LEFT LEN LN LOG LOG10 LOWER MID MINUTE MOD MONTH NOT POWER PROPER RIGHT ROUND
    ROUNDDOWN ROUNDUP SEARCH SIGN SQRT SUBSTITUTE TEXT TRIM TRUNC UPPER VALUE WEEKDAY YEAR"""
)
"""Given an array, these give an array of the same shape."""

TAKE_NUMBERS = _names(
    """ABS CEILING DATE DATEDIF DAY DAYS DAYS360 EDATE EOMONTH FLOOR HOUR INT ISOWEEKNUM MINUTE MOD MONTH
    MROUND NETWORKDAYS POWER ROUND ROUNDDOWN ROUNDUP SECOND SIGN SQRT TRUNC VALUE WEEKDAY WEEKNUM WORKDAY
    YEAR YEARFRAC"""
)
"""These read a text such as "1,234.5" or "2024-01-31" as its number."""

TAKE_TEXT = _names("CONCAT CONCATENATE EXACT FIND LEFT LEN MID REPLACE RIGHT SUBSTITUTE TEXTJOIN TRIM")
"""These read a number as its text."""

_EVERY = range(255)
_RANGE_ARGUMENTS: dict[str, Container[int]] = {
    name: positions
    for names, positions in (
        (
            """AND AREAS AVEDEV AVERAGE AVERAGEA COLUMNS CONCAT CORREL COUNT COUNTA COUNTBLANK COVAR DAVERAGE
            DCOUNT DCOUNTA DGET DMAX DMIN DSUM GEOMEAN INTERCEPT IRR MAX MAXA MEDIAN MIN MINA MIRR MODE
            MODE.SNGL OR PEARSON PRODUCT ROWS RSQ SLOPE STDEV STDEV.P STDEV.S STDEVP SUM SUMPRODUCT SUMSQ
            VAR VAR.P VAR.S VARP XIRR XOR""",
            _EVERY,
        ),
        ("AGGREGATE FORECAST FORECAST.LINEAR LOOKUP NPV SUBTOTAL TEXTJOIN XNPV", _EVERY[1:]),
        (
            """INDEX LARGE OFFSET PERCENTILE PERCENTILE.EXC PERCENTILE.INC PERCENTRANK QUARTILE QUARTILE.EXC
            QUARTILE.INC SMALL TRIMMEAN""",
            (0,),
        ),
        ("HLOOKUP MATCH RANK RANK.AVG RANK.EQ VLOOKUP XMATCH", (1,)),
        ("NETWORKDAYS WORKDAY", (2,)),
        ("NETWORKDAYS.INTL WORKDAY.INTL", (3,)),
        ("XLOOKUP", (1, 2)),
        ("AVERAGEIF COUNTIF COUNTIFS SUMIF", _EVERY[::2]),
        ("AVERAGEIFS MAXIFS MINIFS SUMIFS", (0, *_EVERY[1::2])),
    )
    for name in _names(names)
}


def takes_range(function: str, position: int) -> bool:
    """Whether a function is known to take a whole range as this argument, counted from 0."""
    return function in GIVE_ARRAYS or position in _RANGE_ARGUMENTS.get(function, ())


def takes_criterion(function: str, position: int) -> bool:
    is_conditional = function.endswith(("IF", "IFS")) and function in _RANGE_ARGUMENTS
    return is_conditional and not takes_range(function, position)


def takes_one_value(function: str, position: int) -> bool:
    """Whether a function is known to want a single value as this argument."""
    is_known = function in WORK_CELL_BY_CELL or function in _RANGE_ARGUMENTS
    return (is_known and not takes_range(function, position)) or (function, position) == ("IF", 0)
