"""This module judges whether a few characters were drawn by chance, by which stand side by side."""

from itertools import pairwise

# What usually follows each letter in English words and in programs. `_` is a word's edge.
_FOLLOWERS = (
    "a:bcdgiklmnprstuvxy_ b:aeijlorsuy_ c:acehiklorstu_ d:adeilorsu_ e:abcdefglmnopqrstvwxy_ "
    "f:aefilorstu_ g:aehilnrsu_ h:aeiort_ i:abcdefglmnoprstvxz_ j:aeosu k:eis_ l:adeilopstuy_ "
    "m:abeimopsu_ n:acdefgiklnopstuv_ o:abcdfgiklmnoprstuvw_ p:aeiloprstuy_ q:u "
    "r:acdegilmnoprstuy_ s:acehilopstuy_ t:acdehilmoprstuy_ u:abcefilmnprst_ v:aei_ w:aeior_ "
    "x:cept_ y:pst_ z:e _:abcdefghijklmnopqrstuvwxz"
)
_USUAL = {row[0] + letter for row in _FOLLOWERS.split() for letter in row[2:]}


def _is_odd(first: str, second: str) -> bool:
    if first.isdigit() or second.isdigit():
        return first.isalpha() or second.isalpha()
    return (first + second).lower() not in _USUAL or (first.islower() and second.isupper())


def are_jumbles(old: str, new: str) -> bool:
    """Say whether the parts in which two names differ look random. `mkdtemp` draws six or eight."""
    if not (5 <= len(old) == len(new) <= 8):
        return False
    words = (f"_{part}_".replace("-", "_") for part in (old, new))
    odd = [sum(_is_odd(*pair) for pair in pairwise(word)) for word in words]
    return min(odd) >= 1 and sum(odd) + min(*odd, 2) >= 7
