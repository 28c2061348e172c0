"""Parsing label-mapping rules from a string, a file, a preset name or a mapping."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from spanferry.core.errors import InputError, UsageError
from spanferry.io.input import PathLike, read_lines

WILDCARD_LABEL = "*"

LABEL_MAP_PRESETS: dict[str, dict[str, str | None]] = {
    # Chukwuneke et al., IgboNER 2.0, section 4.1.
    "ontonotes-to-masakhaner": {
        **dict.fromkeys(("PERSON", "PER"), "PER"),
        **dict.fromkeys(("GPE", "LOC"), "LOC"),
        **dict.fromkeys(("DATE", "TIME"), "DATE"),
        "ORG": "ORG",
        WILDCARD_LABEL: None,
    },
    # Shan, on the Worldwide newswire corpus, section 4.3. The corpus calls currency "Money".
    "worldwide-to-conll": {
        "Person": "PER",
        "Organization": "ORG",
        **dict.fromkeys(("Location", "Facility"), "LOC"),
        **dict.fromkeys(("Misc", "NORP", "Money", "Product"), "MISC"),
        "Date": None,
    },
}

LabelRuleSet = PathLike | Mapping[str, str | None]
LabelRules = LabelRuleSet | Iterable[LabelRuleSet]


def _parse_rule(rule: str) -> tuple[str, str] | None:
    match = re.fullmatch(r"\s*([^=\t]*[^=\s])\s*[=\t]\s*([^=\t]*?)\s*", rule)
    return (match[1], match[2]) if match else None


def _is_rule_file(rules: PathLike) -> bool:
    if not isinstance(rules, str):
        return True
    return rules not in LABEL_MAP_PRESETS and "=" not in rules and Path(rules).is_file()


def _read_rule_file(path: PathLike) -> dict[str, str]:
    rules = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if rule := _parse_rule(line):
            rules[rule[0]] = rule[1]
        elif line.strip() and not line.startswith("#"):
            raise InputError(
                "invalid rule. Write OLD=NEW, or OLD= to drop a label.",
                path,
                line_number,
                code="invalid_label_rule",
            )
    return rules


def _parse_preset_or_rules(text: str) -> Mapping[str, str | None]:
    if text in LABEL_MAP_PRESETS:
        return LABEL_MAP_PRESETS[text]
    parsed_rules = [_parse_rule(rule) for rule in text.split(",") if rule.strip()]
    if None in parsed_rules:
        raise UsageError(
            f"`label_map` cannot be {text!r}. Pass rules such as GPE=LOC,MISC= (nothing after = "
            f"drops a label), a file of such rules, or a preset: {', '.join(LABEL_MAP_PRESETS)}.",
            code="invalid_label_rule",
        )
    return dict(filter(None, parsed_rules))


def parse_rule_set(rule_set: LabelRuleSet) -> tuple[dict[str, str | None], PathLike | None]:
    """Return the rules, in which None drops a label, and their path if `rule_set` is a file."""
    path = None
    if not isinstance(rule_set, Mapping):
        if _is_rule_file(rule_set):
            path, rule_set = rule_set, _read_rule_file(rule_set)
        else:
            rule_set = _parse_preset_or_rules(os.fspath(rule_set))
    return {
        old_label: None if new_label in ("", "O") else new_label
        for old_label, new_label in rule_set.items()
    }, path
