"""Tells English from other languages, in a text as short as a query.

A text is English until its words say otherwise, so a name, code or a typo is no sign of another
language. Libraries for this guess among all languages, and need whole sentences to guess well.
"""

import re
from collections.abc import Callable

_READ_CHARACTERS = 200
_ENOUGH = 6
"""A lead for English at which the rest of a text is not read."""
_STRONG, _FAINT = 2, 1

_LATIN = r"A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u1e00-\u1eff"
_IDEOGRAPHS = r"\u3040-\u30ff\u3400-\u9fff"
# Patterns are compiled at their first use, as a start from saved listings needs none.
_TOKEN = (
    # Quotations, and whatever has the marks of code, a path or an address, are skipped.
    r"\"[^\"]*\"|`[^`]*`|\u201c.*?\u201d|\u00ab.*?\u00bb|\u300c.*?\u300d|(?<!\w)'[^']*'(?!\w)"
    r"|(?<![!-~])[!-~]*?(?:[0-9_/\\@#=<{$]|[a-z]\.[a-z])[!-~]*"
    rf"|(?P<latin>[{_LATIN}]+)"
    # Up to three characters of Chinese or Japanese stand for a word.
    rf"|(?P<other>[{_IDEOGRAPHS}]{{1,3}}|(?:[^\W\d_{_LATIN}{_IDEOGRAPHS}]|[\u0900-\u0e7f])+)"
)

# Words that English does not share with its neighbours.
_ENGLISH_TEXT = """
about add after all and any are at be been before between but by can change check convert could
create delete did does edit fetch find for from get gets give have his how if into is it its list
lists make move my need new not of open or our out please put read remove rename retrieve return
returns run search send set should show take tell than that the their them there these they this
to translate up update using want what when where which who why with would write you your
"""
# Words of Spanish, Portuguese, French, Italian, German and Dutch. These short ones are also in
# names and abbreviations.
_SHORT_TEXT = """
al als am ao au aux che con da das de dei del dem den der des di die dit dos du een el em en er es
est et het ich il im ist je la las le les lo los ma mes mi mir mis mit mon na nos ou par per por
pour que qui se sin su sur sus um un una und une uno van ver vom von wer wie wo zu zum zur y
"""
_FOREIGN_TEXT = """
abrir actualizar agregar ahora anadir aplicar archivo archivos arquivo arquivos ayer borrar
buscar busca busqueda cambiar cambios captura carpeta carpetas cerrar como consultar copiar correo
crea crear criar cual cuales cuando cuanto cuantos datos dados desde donde editar ejecutar eliminar
entre enviar envia escribir esta este esto fecha fichero fila filas generar grafico guardar hacer
hasta historial hoja hora hoy imagen leer lista listar mensaje mostrar mover muestra necesito
nueva nuevo obtener obter pagina pantalla para proyecto puedes quien quiero rama ramas
repositorio sobre subir tabla tarea tareas texto tiempo todas uma usuario usuarios
afficher ajouter avec cette chercher dans envoyer fichier fichiers lire liste modifier nouveau
nouvelle obtenir ouvrir quel quelle rechercher supprimer tous toutes trouver
aggiungi aggiungere apri aprire cerca cercare creare della delle elenco elimina invia inviare
leggi leggere mostra nella nuova nuovo questo sono tutti
abfragen abrufen aktuelle alle anlegen anzeigen auf auflisten aus bearbeiten bei bitte datei
dateien daten durch ein eine einem einen einer eines entfernen erstelle erstellen finde finden
gibt herunterladen hochladen holen kann lesen letzte letzten machen mein meine meinen meiner
nach nachricht neue neuen neuer neues nicht oder offene ordner schreiben seite senden setzen sind
speichern starten suche suchen tabelle umbenennen verschieben welche wird zeige zeigen zwei
ändern ausführen hinzufügen löschen öffnen prüfen schließen añadir
bestand maken naar niet nieuwe verwijderen voor zoeken
"""
_ENGLISH, _SHORT, _FOREIGN = (
    frozenset(text.split()) for text in (_ENGLISH_TEXT, _SHORT_TEXT, _FOREIGN_TEXT)
)
# Letters and endings that English has only in names. It borrows words with é and ï.
_FOREIGN_SPELLING = (
    r"[^a-zéï]|^é|é.*é.*[^és]|é\w{2,}(?:er|ez)$"
    r"|...(?:cion|ciones|zione|zioni|ieren|iert|ungen|[bdghklmnrtz]ung|keit|heit|lich|liche[mnrs]?"
    r"|isch|ische[mnrs]?|izar|ificar|miento|mente|idad|idades|encias?|orios?)$"
    r"|^(?:ab|an|auf|aus|ein|ent|er|her|hin|um|ver|zu)\w{4,}e[lr]?n$"
)
# These are less sure, and count only in a word that no tool has.
_FAINT_SPELLING = (
    r"é|...(?:[ao]s?|[^e]ar|[^a]ir|[^e]en|e[lr]n|cht|[^a]te[ns]|ez|eurs?|ques?)$"
    r"|sch|tz|pf|kt|ei[cfnst]|[eo]h[lnr]|ij|^z[aeuw]|^ko[mnp]|^(?:ge|ver)...+t$"
)


def is_english(text: str, is_known: Callable[[str], bool] = lambda word: True) -> bool:
    """Whether a query or a description is in English. `is_known` says if a tool has a word."""
    foreign = in_names = english = plain = other_script = 0
    opens_in_english = has_known_word = False
    words = (token for token in re.finditer(_TOKEN, text[:_READ_CHARACTERS]) if token.lastgroup)
    for place, token in enumerate(words):
        word, lowered = token[0], token[0].lower()
        # The first word is most often the verb, which no name or borrowed term stands in for.
        weight, is_name = (1, word != lowered) if place else (2, word[1:] != lowered[1:])
        if token["other"]:
            other_script += weight * (_FAINT if is_name else _STRONG)
        elif lowered in _ENGLISH:
            english += 0 if is_name else weight * _STRONG
            opens_in_english |= not place
        elif is_name and opens_in_english and lowered not in _FOREIGN:
            continue  # Elsewhere it may be a German noun.
        elif sign := _sign(word, is_known):
            foreign += sign
            in_names += sign if word != lowered and lowered not in _FOREIGN else 0
        elif not is_name:
            plain += weight
            has_known_word = has_known_word or (word == lowered and is_known(word))
            opens_in_english |= not place and (word == lowered or is_known(word))
        if english - foreign - other_script >= _ENOUGH:
            return True
    if other_script:
        return other_script <= 2 * english + plain
    if has_known_word and foreign == in_names:  # As in "São Paulo timezone".
        return True
    return foreign < _STRONG or foreign <= english


def is_english_with_names(query: str, is_known: Callable[[str], bool]) -> bool:
    """Whether a query's foreign words may be names with no capital, as in "zürich weather".

    Then none is a common word of another language, and the tools have half of the query's words.
    """
    tokens = [token for token in re.finditer(_TOKEN, query.lower()) if token.lastgroup]
    if any(token["other"] or token[0] in _FOREIGN or token[0] in _SHORT for token in tokens):
        return False
    words = (token[0] for token in tokens if len(token[0]) > 2)  # "do" is Polish too.
    known = sum(not _sign(word, is_known) and is_known(word) for word in words)
    return 2 * known >= len(tokens)


def _sign(word: str, is_known: Callable[[str], bool]) -> int:
    """How strongly a word in Latin letters speaks for another language."""
    lowered = word.lower()
    if word in _SHORT:
        return _FAINT
    if lowered in _FOREIGN:  # With a capital too, as German writes its nouns.
        return _STRONG
    if re.search(_FOREIGN_SPELLING, lowered):
        return _STRONG if word == lowered else _FAINT
    if word[1:].islower() and re.search(_FAINT_SPELLING, lowered) and not is_known(word):
        return _FAINT
    return 0
