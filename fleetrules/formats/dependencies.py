"""The issues and pull requests that an issue's body says it depends on."""

import re

from fleetrules.formats.text import BOM, mark_fenced, split_lines

MAX_DEPENDENCIES = 20
_WORDS = re.compile(r"(?i)(?:depends\s+on|blocked\s+by)(?![a-z])")
_MARKS = re.compile(r"(?:[\s*_+-]|[0-9]{1,9}[.)]|\[[ xX]\])*+")  # of a list, a task or emphasis
# Not `owner/repo#4`, nor the end of an address, but `#4/#5`. A longer number is no issue.
_NUMBER = re.compile(r"(?<![A-Za-z0-9&])(?<![^0-9]/)#([1-9][0-9]{0,8})(?![A-Za-z0-9])")
# An issue's template keeps its examples in comments. In a code span, `<!--` begins none.
_SPAN_OR_COMMENT = re.compile(r"(?s)(`[^`\n]*+`)|<!--.*?(?:-->|\Z)")


def stated_in(body: str, own_number: int) -> tuple[int, ...]:
    if not _WORDS.search(body):
        return ()
    bare = (_MARKS.sub("", line, count=1) for line in split_lines(body.lstrip(BOM)))
    prose = "\n".join(line for line, fenced in mark_fenced(bare) if not fenced)
    stating = filter(_WORDS.match, map(str.strip, _SPAN_OR_COMMENT.sub(r"\1", prose).split("\n")))
    named = dict.fromkeys(int(found) for line in stating for found in _NUMBER.findall(line))
    return tuple(number for number in named if number != own_number)[:MAX_DEPENDENCIES]
