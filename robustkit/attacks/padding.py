"""Adding text to a row: the edit, and neutral padding."""

from robustkit.text import Edit, Text, Variant
from robustkit.text.languages import CHINESE, ENGLISH, is_chinese

_PADDING = {
    ENGLISH: [
        "Sent from my phone. ",
        "This was written on a Tuesday. The file is in the second folder. ",
        "The office opens at nine. The form has two pages. A copy goes to the archive. "
        "The train leaves from platform four. The meeting is in the room down the hall. ",
    ],
    CHINESE: [
        "发自我的手机。",
        "今天是星期二。文件在第二个文件夹里。",
        "办公室九点开门。表格有两页。副本存入档案。火车从四号站台出发。会议在走廊尽头的房间举行。",
    ],
}


def added(text: Text, field: int, words: str, kind: str, in_front: bool) -> Variant:
    """Put words before or after one field. A space separates them from the text, so that they
    never extend a link or a number, except next to a Chinese character."""
    string, words = text.fields[field], words.strip()
    neighbour = string[:1] if in_front else string[-1:]
    space = "" if neighbour.isspace() or _is_written_close(neighbour, words) else " "
    at, new = (0, words + space) if in_front else (len(string), space + words)
    return Variant(text, (Edit(field, at, at, "", new, kind),))


def _is_written_close(neighbour: str, words: str) -> bool:
    return is_chinese(words) and (is_chinese(neighbour) or neighbour in "。！？，")


def padding_for(language: str) -> list[str]:
    """Return the padding sentences for a language, shortest first."""
    return _PADDING.get(language, _PADDING[ENGLISH])
