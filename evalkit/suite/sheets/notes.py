"""Tells the heading of a column of notes, which is for people and is not read."""

import re
import unicodedata

_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PATH = re.compile(r"\.\s*[^\W\d]")
_MOST_WORDS = 4


def _bare(text: str) -> str:
    """Without letter case and accents, which people leave out."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i"))
    return "".join(letter for letter in letters if unicodedata.category(letter)[0] != "M")


_NOTES = frozenset(
    _bare(
        "note notes remark remarks comment comments memo description "
        "notiz notizen bemerkung bemerkungen anmerkung anmerkungen kommentar kommentare hinweis "
        "hinweise beschreibung remarque remarques commentaire commentaires nota notas comentario "
        "comentarios observación observaciones observação observações descripción descrição "
        "commento commenti osservazioni descrizione opmerking opmerkingen notitie notities "
        "kommentarer anteckningar merknader bemærkninger huomautukset kommentit uwagi komentarz "
        "komentarze notatki poznámka poznámky megjegyzés observații notlar açıklama açıklamalar "
        "yorum yorumlar catatan keterangan примечание примечания комментарий комментарии заметки "
        "описание примітка примітки коментар σημειώσεις σχόλια ملاحظة ملاحظات הערה הערות "
        "टिप्पणी टिप्पणियाँ หมายเหตุ 비고 메모 주석 설명"
    ).split()
)
_UNSPACED_NOTES = tuple(
    _bare("备注 備註 備注 注释 註釋 注釈 说明 說明 説明 描述 備考 メモ コメント ghichú").split()
)
_CLAIMS = (
    *("require", "required", "forbid", "forbidden", "expect", "expected", "must", "should"),
    *("never", "no", "not", "contains", "assert", "state", "trace", "given", "judge", "action"),
)
_UNSPACED_CLAIMS = re.compile("禁|必|不|期|应|應")


def is_for_notes(heading: str) -> bool:
    """`Remarks` and `QA notes` are. `forbid_comment` and `stat.notes` may be meant to check."""
    words = _WORD.findall(_bare(_CAMEL_HUMP.sub(" ", heading)))
    if len(words) > _MOST_WORDS:
        return False
    if _NOTES.isdisjoint(words) and not "".join(words).endswith(_UNSPACED_NOTES):
        return False
    from difflib import get_close_matches

    return not (
        _PATH.search(heading)
        or _UNSPACED_CLAIMS.search(heading)
        or any(get_close_matches(w, _CLAIMS, cutoff=0.8) for w in words if w not in _NOTES)
    )
