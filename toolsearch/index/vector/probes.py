"""Measures a model's scale of cosines, and whether it is multilingual, on a few fixed texts."""

from collections.abc import Mapping

import numpy as np

from toolsearch.index.documents import Document
from toolsearch.index.embedders import Embedder
from toolsearch.index.vector.embedding import (
    VectorCache,
    WeightedTexts,
    embed_tools,
    embedding_texts,
    from_bytes,
    vector_key,
)
from toolsearch.index.weights import UNTUNED, Scale

_TOOLS = (
    ("weather", "convert_temperature", "Convert a temperature from Celsius to Fahrenheit."),
    ("billing", "list_invoices", "List the unpaid invoices of a customer."),
    ("images", "rotate_image", "Rotate an image by ninety degrees."),
    ("dining", "book_table", "Book a table at a restaurant."),
    ("postgres", "restart_server", "Restart the database server."),
    ("language", "translate_text", "Translate a poem into French."),
    ("finance", "get_quote", "Get the price of a stock."),
    ("chat", "send_message", "Send a message to a channel."),
    ("maps", "find_route", "Find the shortest route between two cities."),
    ("git", "delete_branch", "Delete a branch of a repository."),
    ("scholar", "search_papers", "Search for scientific papers by author."),
    ("music", "next_track", "Play the next song."),
    ("calendar", "create_event", "Add a meeting to the calendar."),
    ("files", "read_file", "Read a file as text."),
    ("health", "check_drug", "Check the side effects of a drug."),
    ("browser", "click", "Click a button on a web page."),
    ("sports", "get_score", "Show the score of a football match."),
    ("accounts", "reset_password", "Reset the password of a user."),
    ("shipping", "track_parcel", "Track a parcel."),
    ("home", "dim_lights", "Dim the lights in the kitchen."),
)
# Requests for the first four of those.
_IN_OTHER_LANGUAGES = (
    "把温度从摄氏度换算成华氏度。",
    "Показать неоплаченные счета клиента.",
    "Ein Bild um neunzig Grad drehen.",
    "식당에 자리를 예약한다.",
)
# None of the tools serves these, so their cosines show what a model gives by chance.
_UNSERVED = (
    "Can you walk my dog this afternoon?",
    "How do I get a wine stain out of a carpet?",
    "I need someone to fix the leaking roof",
    "What should I wear to my cousin's wedding?",
    "Why won't my sourdough rise?",
    "Please water the tomatoes while I am away",
    "Help me learn to juggle",
    "Is it too late to plant tulips?",
    "My knee hurts when I climb stairs",
    "Could you iron these shirts for me?",
    "Tell me how to apologise to my neighbour",
    "Pick the children up from school",
)
_TEXTS = [
    *(embedding_texts(Document(*tool, {}), UNTUNED) for tool in _TOOLS),
    *(((request, 1.0),) for request in (*_IN_OTHER_LANGUAGES, *_UNSERVED)),
]
PROBES: Mapping[str, WeightedTexts] = {vector_key(texts): texts for texts in _TEXTS}

_MINILM_SCATTER = 0.068
"""The standard deviation of those cosines, as closeness, with the model that set `UNTUNED`."""
_STRETCH_RANGE = (0.7, 1.5)
_MULTILINGUAL_CLOSENESS = 0.35


def measure_scale(embedder: Embedder, cache: VectorCache | None) -> Scale:
    stored, _ = embed_tools(PROBES, embedder, cache, None)
    tools, requests = np.split(from_bytes([stored[key] for key in PROBES]), [len(_TOOLS)])
    translated, by_chance = np.split(
        np.einsum("ad,bd->ab", requests, tools), [len(_IN_OTHER_LANGUAGES)]
    )
    unrelated = float(np.clip(by_chance.mean(), 0.0, 0.95))
    scatter = by_chance.std() / (1 - unrelated)
    understood = (translated.diagonal().mean() - unrelated) / (1 - unrelated)
    return Scale(
        unrelated,
        stretch=float(np.clip(scatter / _MINILM_SCATTER, *_STRETCH_RANGE)),
        multilingual=bool(understood > _MULTILINGUAL_CLOSENESS),
    )
