"""The issues and pull requests that an issue's body says it depends on."""

import re

from fleetrules.formats.text import BOM, mark_fenced, split_lines

MAX_DEPENDENCIES = 20
_WORDS = re.compile(r"(?i)(?:depends\s+on|blocked\s+by)(?![a-z])")
_MARKS = re.compile(r"(?:[\s*_+-]|[0-9]{1,9}[.)]|\[[ xX]\])*+")  # of a list, a task or emphasis
# Not `owner/repo#4`, nor the end of an address. A longer number is no issue.
_NUMBER = re.compile(r"(?<![A-Za-z0-9/&])#([1-9][0-9]{0,8})(?![A-Za-z0-9])")
_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")  # an issue's template keeps its examples there


def stated_in(body: str, own_number: int) -> tuple[int, ...]:
    if not _WORDS.search(body):
        return ()
    prose = (line for line, fenced in mark_fenced(split_lines(body.lstrip(BOM))) if not fenced)
    lines = _COMMENT.sub("", "\n".join(prose)).split("\n")
    stating = (line for line in lines if _WORDS.match(_MARKS.sub("", line, count=1)))
    named = dict.fromkeys(int(found) for line in stating for found in _NUMBER.findall(line))
    return tuple(number for number in named if number != own_number)[:MAX_DEPENDENCIES]
