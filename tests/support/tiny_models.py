"""Tiny real models, and a toy corpus that they learn quickly."""

import random
import string

import torch
import transformers

from spanferry.text.tokens import ensure_tokens
from support.inline_markup import parse_record

PERSON_NAMES = ["Ada", "Obi", "Ngozi Eze", "Kofi", "Ama Owusu", "Tunde"]
LOCATION_NAMES = ["Lagos", "Accra", "Port Harcourt", "Kano", "Enugu"]
_SENTENCE_TEMPLATES = [
    "{person} went to {location} {adverbial}",
    "in {location} we met {person} {adverbial}",
    "{adverbial} {person} left {location}",
    "nobody came {adverbial}",
]
_ADVERBIALS = ["today", "at last", "again", "by bus", "in the rain", "on foot", "too late"]
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def make_toy_sentences():
    """Return all distinct labelled sentences of the toy language, shuffled."""
    markup_texts = {
        template.format(person=f"[{person}|PER]", location=f"[{location}|LOC]", adverbial=adverbial)
        + " ."
        for template in _SENTENCE_TEMPLATES
        for person in PERSON_NAMES
        for location in LOCATION_NAMES
        for adverbial in _ADVERBIALS
    }
    shuffled = random.Random(0).sample(sorted(markup_texts), len(markup_texts))
    return [ensure_tokens(parse_record(text)) for text in shuffled]


def save_tiny_encoder(directory, family="bert", **settings):
    """Save an untrained two-layer model. Words outside the toy corpus split into letters."""
    words = sorted(
        {word for record in make_toy_sentences() for word in record.words if len(word) > 1}
    )
    letters = [*string.ascii_letters, "."]
    vocabulary = [*SPECIAL_TOKENS, *words, *letters, *(f"##{letter}" for letter in letters)]
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_attention_heads=2,
        num_hidden_layers=2,
        intermediate_size=64,
        max_position_embeddings=64,
        **settings,
    )
    torch.manual_seed(0)
    is_classifier = "id2label" in settings
    model_class = (
        transformers.AutoModelForTokenClassification if is_classifier else transformers.AutoModel
    )
    model_class.from_config(config).save_pretrained(directory)
    ids_by_token = {token: token_id for token_id, token in enumerate(vocabulary)}
    transformers.BertTokenizer(ids_by_token, do_lower_case=False).save_pretrained(directory)
    return directory


def save_entity_ruler(directory, patterns):
    """Save a spaCy pipeline that labels the phrases in `patterns`."""
    import spacy

    nlp = spacy.blank("en")
    ruler = nlp.add_pipe("entity_ruler")
    ruler.add_patterns([{"label": label, "pattern": text} for text, label in patterns.items()])
    nlp.to_disk(directory)
    return directory
