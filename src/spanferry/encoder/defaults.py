"""The default encoder, its aliases and the default alignment layers."""

from os import PathLike, fspath

from spanferry.encoder.cache import EncoderManifest

DEFAULT_ENCODER = "sentence-transformers/LaBSE"
ENCODER_ALIASES = {
    "labse": DEFAULT_ENCODER,
    "small": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}

# (vocabulary size, hidden size) -> (layer for spans, layer for links). Keyed by shape so that local
# copies match too. Span projection is accurate at a lower layer than link extraction is.
_DEFAULT_LAYERS_BY_SHAPE = {(501_153, 768): (3, 5), (250_037, 384): (6, 6)}


def resolve_encoder_name(encoder: str | PathLike[str] | None) -> str:
    """Return the hub name or directory for `encoder`, resolving aliases and None."""
    name = DEFAULT_ENCODER if encoder is None else fspath(encoder)
    return ENCODER_ALIASES.get(name, name)


def get_default_layer(manifest: EncoderManifest, *, for_spans: bool) -> int:
    """Return the tuned or benchmarked layer; otherwise 2/3 of the depth, where BERT aligns best."""
    if tuned_layer := manifest.tuned_layers.get("spans" if for_spans else "links"):
        return min(manifest.layer_count, tuned_layer)
    default_layers = _DEFAULT_LAYERS_BY_SHAPE.get((manifest.vocabulary_size, manifest.hidden_size))
    if default_layers is None:
        return max(1, 2 * manifest.layer_count // 3)
    return min(manifest.layer_count, default_layers[0 if for_spans else 1])
