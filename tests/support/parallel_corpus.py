"""A seeded English-Spanish corpus with known spans, made from model-written parts."""

import itertools
import random
import re

from support.inline_markup import parse_record

_SUBJECTS = [
    ("The teacher", "La maestra"),
    ("A young doctor", "Un médico joven"),
    ("My brother", "Mi hermano"),
    ("The oldest farmer of the village", "El agricultor más viejo del pueblo"),
    ("Our neighbour", "Nuestra vecina"),
    ("The judge", "El juez"),
    ("A tired soldier", "Un soldado cansado"),
    ("The director of the museum", "La directora del museo"),
]
_PREDICATES = [
    ("bought fresh bread", "compró pan fresco"),
    ("sang", "cantó"),
    ("lost the keys of the car", "perdió las llaves del coche"),
    ("wrote three long letters", "escribió tres cartas largas"),
    ("painted a white house", "pintó una casa blanca"),
    ("found work", "encontró trabajo"),
    ("sold two horses and a cow", "vendió dos caballos y una vaca"),
    ("studied history", "estudió historia"),
    ("drank coffee with milk", "bebió café con leche"),
]
_LOCATIONS = [
    ("London", "Londres"),
    ("Germany", "Alemania"),
    ("New York", "Nueva York"),
    ("Lagos", "Lagos"),
    ("Egypt", "Egipto"),
    ("Japan", "Japón"),
    ("Sweden", "Suecia"),
    ("Buenos Aires", "Buenos Aires"),
    ("Morocco", "Marruecos"),
    ("Greece", "Grecia"),
    ("Moscow", "Moscú"),
]
_DATES = [
    ("yesterday", "ayer"),
    ("this winter", "este invierno"),
    ("this morning", "esta mañana"),
    ("today", "hoy"),
    ("this week", "esta semana"),
]


def make_parallel_corpus(pair_count, seed=0):
    """Return `pair_count` distinct (source, gold) record pairs."""
    combinations = random.Random(seed).sample(
        list(itertools.product(_SUBJECTS, _PREDICATES, _LOCATIONS, _DATES)), pair_count
    )
    return [
        (
            parse_record(f"{subject[0]} {predicate[0]} in [{location[0]}|LOC] [{date[0]}|DATE]."),
            parse_record(f"{subject[1]} {predicate[1]} [{date[1]}|DATE] en [{location[1]}|LOC]."),
        )
        for subject, predicate, location, date in combinations
    ]


def encipher_text(text):
    """Return `text` under a substitution cipher, which preserves offsets."""
    table = str.maketrans("aeioubcdfghjlmnpqrstvyz", "uoaeizwkxqjvtrgfbmdlpch")
    return re.sub(r"\b[a-záéíóúñ]+", lambda word: word[0].translate(table), text)
