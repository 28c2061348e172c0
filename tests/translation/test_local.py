"""Local engines against transformers: the real t5-small, and tiny models of other families."""

import json

import pytest
import sentencepiece
import torch
import transformers
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

from spanferry.core.errors import ModelError, UsageError
from spanferry.translation.engines.base import EngineContext
from spanferry.translation.engines.families import MODEL_FAMILIES
from spanferry.translation.engines.local import CTranslate2Model
from spanferry.translation.engines.registry import open_engine
from spanferry.translation.settings import EngineOptions
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record

pytestmark = pytest.mark.slow

TRAINING_PAIRS = {
    "the dog": {"es": "mi can", "fa": "سگ"},
    "a cold day": {"es": "frío", "fa": "روز بد"},
}
BART_CONFIG = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "dropout": 0.0}
BART_CONFIG |= {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
BART_CONFIG |= {f"{side}_ffn_dim": 32 for side in ("encoder", "decoder")}


def train_sentencepiece(path, **options):
    """Train a SentencePiece model on `TRAINING_PAIRS`, and return its subwords."""
    lines = [
        text for source, targets in TRAINING_PAIRS.items() for text in (source, *targets.values())
    ]
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=file,
            vocab_size=60,
            hard_vocab_limit=False,
            minloglevel=2,
            **options,
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [model.id_to_piece(index) for index in range(len(model))]


def write_vocabulary(directory, tokens):
    path = directory / "vocab.json"
    path.write_text(json.dumps({token: i for i, token in enumerate(dict.fromkeys(tokens))}))
    return str(path)


# Each factory returns a tokenizer, a model config, and a function from (text, language) to the
# source text and target language code, as specified in the family's documentation.
def create_nllb(directory):
    code_by_language = {"es": "spa_Latn", "fa": "pes_Arab"}
    train_sentencepiece(directory / "sentencepiece.bpe.model", model_type="bpe")
    tokenizer = transformers.NllbTokenizer.from_pretrained(directory)
    tokenizer.add_special_tokens({"extra_special_tokens": ["eng_Latn", *code_by_language.values()]})
    tokenizer.src_lang = "eng_Latn"
    config = transformers.M2M100Config(vocab_size=len(tokenizer), **BART_CONFIG)
    return tokenizer, config, lambda text, language: (text, code_by_language[language])


def create_m2m100(directory):
    subwords = train_sentencepiece(path := directory / "sentencepiece.bpe.model", model_type="bpe")
    vocabulary_path = write_vocabulary(directory, ["<s>", "<pad>", "</s>", "<unk>", *subwords])
    language_tokens = [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]
    tokenizer = transformers.M2M100Tokenizer(
        vocabulary_path, str(path), additional_special_tokens=language_tokens
    )
    config = transformers.M2M100Config(vocab_size=tokenizer.vocab_size + 108, **BART_CONFIG)
    return tokenizer, config, lambda text, language: (text, language)


def create_madlad(directory):
    language_tokens = ["<2es>", "<2fa>"]
    train_sentencepiece(
        directory / "spiece.model",
        user_defined_symbols=language_tokens,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
    )
    tokenizer = transformers.T5Tokenizer.from_pretrained(directory, extra_ids=0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(
        vocab_size=len(tokenizer),
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
        dropout_rate=0.0,
        **sizes,
    )
    return tokenizer, config, lambda text, language: (f"<2{language}> {text}", None)


def create_marian(directory):
    subwords = train_sentencepiece(directory / "source.spm")
    train_sentencepiece(directory / "target.spm")
    token_by_language = {"es": ">>spa<<", "fa": ">>pes<<"}
    vocabulary_path = write_vocabulary(
        directory, ["</s>", "<unk>", *subwords, *token_by_language.values(), "<pad>"]
    )
    tokenizer = transformers.MarianTokenizer(
        str(directory / "source.spm"), str(directory / "target.spm"), vocabulary_path
    )
    pad_token_id = tokenizer.pad_token_id
    config = transformers.MarianConfig(
        vocab_size=pad_token_id + 1,
        pad_token_id=pad_token_id,
        decoder_start_token_id=pad_token_id,
        eos_token_id=0,
        **BART_CONFIG,
    )
    return tokenizer, config, lambda text, language: (f"{token_by_language[language]} {text}", None)


def train_tiny_model(create_family, directory):
    """Train and save a model that memorizes `TRAINING_PAIRS` in its tokenizer's format."""
    tokenizer, config, format_input = create_family(directory)
    examples = []
    for source, target_by_language in TRAINING_PAIRS.items():
        for language, target in target_by_language.items():
            text, code = format_input(source, language)
            if code:
                tokenizer.tgt_lang = code
            examples.append(tokenizer(text, text_target=target))
    batch = transformers.DataCollatorForSeq2Seq(tokenizer)(examples)
    forced_token_count = int(code is not None)  # the language token is forced, not predicted
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    for _ in range(300):
        if create_family is create_marian:  # Marian's decoder starts from a zero embedding
            model.get_input_embeddings().weight.data[config.pad_token_id] = 0
        output, labels = model(**batch), batch["labels"]
        is_confident = (
            output.logits.softmax(-1).gather(-1, labels.clamp(min=0)[..., None])[..., 0] > 0.6
        )
        if is_confident[:, forced_token_count:][labels[:, forced_token_count:] >= 0].all():
            break
        optimizer.zero_grad()
        output.loss.backward()
        optimizer.step()
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return tokenizer, model.eval(), format_input, examples


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize(
    "create_family", [create_nllb, create_m2m100, create_madlad, create_marian]
)
def test_model_family_tokens_and_output_match_transformers(
    create_family, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("SPANFERRY_CACHE", str(tmp_path / "cache"))
    (directory := tmp_path / "model").mkdir()
    tokenizer, model, format_input, examples = train_tiny_model(create_family, directory)
    family_name, options = (
        create_family.__name__.removeprefix("create_"),
        EngineOptions(beam=1, precision="float32"),
    )
    for language_index, language in enumerate(("es", "fa")):
        converted_model = CTranslate2Model(
            str(directory), MODEL_FAMILIES[family_name], options, EngineContext("en", language)
        )
        responses = converted_model.translate(list(TRAINING_PAIRS))
        for source, example, response in zip(
            TRAINING_PAIRS, examples[language_index::2], responses, strict=True
        ):
            assert converted_model.tokenize_source(source) == tokenizer.convert_ids_to_tokens(
                example["input_ids"]
            )
            forced_token_id = example["labels"][0] if format_input(source, language)[1] else None
            [reference_ids] = model.generate(
                torch.tensor([example["input_ids"]]),
                num_beams=1,
                forced_bos_token_id=forced_token_id,
                max_new_tokens=30,
            )
            assert (response.text, response.flags) == (TRAINING_PAIRS[source][language], ())
            assert tokenizer.decode(reference_ids, skip_special_tokens=True).endswith(response.text)
    assert caplog.text.count("CC BY-NC 4.0") == (create_family is create_nllb)
    with raises_error("unsupported_language", UsageError, match="'pcm'"):
        CTranslate2Model(
            str(directory), MODEL_FAMILIES[family_name], options, EngineContext("en", "pcm")
        )


def test_invalid_model_directory_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("SPANFERRY_CACHE", str(tmp_path / "cache"))
    engine = open_engine("nllb", {"model": tmp_path}, "en", "es")
    with raises_error("model_conversion_failed", ModelError):
        engine.translate(["Hello."])
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with raises_error("engine_model_mismatch", UsageError, match="bert.*'nllb'"):
        engine.translate(["Hello."])
    (tmp_path / "model.bin").touch()
    with raises_error("model_load_failed", ModelError, match=r"contain sentencepiece\.bpe\.model"):
        engine.translate(["Hello."])


@pytest.mark.model
def test_t5_small_output_matches_transformers():
    name, texts = "google-t5/t5-small", ["The house is wonderful.", "Marie Curie lived in Warsaw."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer(
        [f"translate English to German: {text}" for text in texts],
        padding=True,
        return_tensors="pt",
    )
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    expected = tokenizer.batch_decode(
        model.generate(**inputs, num_beams=4, max_new_tokens=30), skip_special_tokens=True
    )
    assert [
        response.text for response in open_engine("t5", None, "en", "de").translate(texts)
    ] == expected


@pytest.mark.model
def test_t5_small_keeps_all_sentences_and_flags_unknown_characters(translate):
    sources = [
        parse_record("It rained. We stayed at home. Then we flew to [Warsaw|LOC]."),
        parse_record("She lives in [Ọka|LOC] with her mother."),
        parse_record("We love [Germany|LOC] 😀"),
    ]
    result = translate(sources, target_language="de", engine="t5", strategy="align")
    multi_sentence, unknown_in_span, unknown_outside_span = result.records
    assert (multi_sentence.text.count("."), get_mentions(multi_sentence)) == (
        3,
        [("Warschau", "LOC")],
    )
    assert (
        unknown_in_span.flags,
        unknown_outside_span.flags,
        get_mentions(unknown_outside_span),
    ) == (
        ("unknown_token",),
        (),
        [("Deutschland", "LOC")],
    )
    assert "records with out-of-vocabulary characters outside their spans: 1" in result.notes


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.filterwarnings("ignore:Recommended")
def test_translation_uses_cpu_if_ctranslate2_cannot_use_cuda(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("spanferry.translation.engines.local.resolve_device", lambda _: "cuda")
    (directory := tmp_path / "model").mkdir()
    train_tiny_model(create_marian, directory)
    model = CTranslate2Model(
        str(directory), MODEL_FAMILIES["marian"], EngineOptions(beam=1), EngineContext("en", "es")
    )
    assert "cannot use the GPU" in caplog.text
    assert [response.text for response in model.translate(list(TRAINING_PAIRS))] == [
        targets["es"] for targets in TRAINING_PAIRS.values()
    ]
