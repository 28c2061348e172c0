"""Hugging Face token classifiers. Each word uses its first subword's scores, as in training."""

import re
from collections.abc import Sequence

from spanferry.core.arrays import FloatArray, compute_start_offsets
from spanferry.core.errors import ModelError
from spanferry.core.extras import require_extra
from spanferry.core.progress import log
from spanferry.core.records import Record
from spanferry.encoder.cache import UnsupportedArchitectureError
from spanferry.encoder.model import Encoder
from spanferry.execution.options import ExecutionOptions
from spanferry.tagger.base import TokenSpan, Words
from spanferry.tagger.crf_decoder import CrfDecoder, CrfSpanModel
from spanferry.text.tag_schemes import OUTSIDE_TAG

_PREFIXED_TAG_PATTERN = re.compile(r"([BIESLU])[-_](\S.*)", re.IGNORECASE)
_HYPHENS = ("-", "\u2010", "\u2011")


class _HyphenMergingModel(CrfSpanModel):
    """A model that merges spans of the same label that are separated only by a hyphen.

    Training corpora keep "Okonjo-Iweala" as one token, so models learn no tag for the hyphen.
    """

    def predict_spans(self, records: Sequence[Record]) -> list[list[TokenSpan]]:
        return [
            *map(_merge_hyphenated_spans, records, super().predict_spans(records), strict=False)
        ]


def _merge_hyphenated_spans(
    record: Record, predicted_spans: Sequence[TokenSpan]
) -> list[TokenSpan]:
    merged_spans: list[TokenSpan] = []
    for span in predicted_spans:
        if merged_spans and merged_spans[-1].label == span.label:
            separator = record.text[
                record.tokens[merged_spans[-1].stop - 1][1] : record.tokens[span.start][0]
            ]
            if separator in _HYPHENS:
                previous_span = merged_spans.pop()
                min_confidence = min(previous_span.confidence or 0.0, span.confidence or 0.0)
                span = TokenSpan(previous_span.start, span.stop, span.label, min_confidence)
        merged_spans.append(span)
    return merged_spans


def load_classifier(name: str, scheme: str | None, execution: ExecutionOptions) -> CrfSpanModel:
    """Load the classifier `name` in int8 if its architecture is supported, otherwise on torch.

    Pass `scheme` only if the model is known to follow it. With None, the model may use IOB1 or
    no prefixes, so its tags are decoded with the lenient rules of conlleval.
    """
    model_class = CrfSpanModel if scheme else _HyphenMergingModel
    try:
        encoder = Encoder(name, execution.device)
    except UnsupportedArchitectureError:
        require_extra("train", f"{name} is not a BERT, RoBERTa, XLM-R or DistilBERT model, so it")
        from spanferry.tagger.training.transformer import TransformerTagger

        log.warning(f"{name} cannot be run in int8, so it runs on torch, which is slower.")
        model = TransformerTagger.load_for_inference(name, execution.device)
        return model_class(
            model.compute_emissions,
            CrfDecoder(_convert_classes_to_tags(model.tags, name), scheme),
            ExecutionOptions(threads=1),
        )
    decoder = CrfDecoder(_convert_classes_to_tags(encoder.manifest.class_names, name), scheme)
    encoder.load_layers(encoder.manifest.layer_count)

    def compute_emissions(sentences: Sequence[Words]) -> list[FloatArray]:
        tokenized_sentences = [encoder.tokenize_words(words) for words in sentences]
        logits_by_sentence = encoder.classify([sentence.ids for sentence in tokenized_sentences])
        return [
            logits[compute_start_offsets(subwords.subword_counts)]
            for subwords, logits in zip(tokenized_sentences, logits_by_sentence, strict=True)
        ]

    return model_class(compute_emissions, decoder, execution)


def _convert_classes_to_tags(class_names: Sequence[str], model_name: str) -> list[str]:
    if not class_names:
        raise ModelError(
            f"{model_name} is not a token classifier. Choose a token classification model, or "
            f"fine-tune this one: spanferry train --preset finetune --encoder {model_name}",
            code="not_token_classifier",
        )
    if all(re.fullmatch(r"LABEL_\d+", class_name) for class_name in class_names):
        raise ModelError(
            f"{model_name} has only placeholder class names (LABEL_0, ...). Set id2label in its "
            'config.json to tags such as "O" and "B-PER".',
            code="missing_class_names",
        )
    return [_normalize_tag(class_name) for class_name in class_names]


def _normalize_tag(class_name: str) -> str:
    if match := _PREFIXED_TAG_PATTERN.fullmatch(class_name := class_name.strip()):
        return f"{match[1].upper()}-{match[2]}"
    return OUTSIDE_TAG if class_name in (OUTSIDE_TAG, "o", "0", "") else f"I-{class_name}"
