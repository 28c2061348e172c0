"""The stage of `pretrain` that requires torch."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch
from msgspec.structs import replace

from spanferry.align.aligner import Aligner
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.progress import log
from spanferry.execution.fingerprint import compute_fingerprint, hash_path
from spanferry.execution.options import ExecutionOptions
from spanferry.io.input import PathLike
from spanferry.io.output import convert_write_errors
from spanferry.io.output_types import create_encoder_output
from spanferry.pretraining.corpus import PretrainingCorpus
from spanferry.pretraining.example_builder import add_aligner_links, tokenize_corpus
from spanferry.pretraining.examples import ExampleStore, PretrainingDataset
from spanferry.pretraining.model_factory import EncoderFactory
from spanferry.pretraining.network import CHECKPOINT_KEY_MAP, PretrainingNetwork
from spanferry.pretraining.objectives import PretrainingObjectives
from spanferry.pretraining.result import (
    MANIFEST_FILENAME,
    Pretrained,
    PretrainingManifest,
    read_pretraining_manifest,
)
from spanferry.pretraining.settings import PretrainingSettings
from spanferry.pretraining.trainer import fit_encoder
from spanferry.tagger.storage import MODEL_CARD_FILENAME, WEIGHTS_FILENAME
from spanferry.training.checkpoint import Checkpoint
from spanferry.training.devices import select_torch_device

_MAX_HELD_OUT_SENTENCES, _MAX_HELD_OUT_PAIRS = 500, 64


@dataclass(frozen=True)
class PretrainingRun:
    """One pretraining run, with validated arguments."""

    corpus: PretrainingCorpus
    output_directory: Path
    input_paths: Sequence[PathLike]
    settings: PretrainingSettings
    seed: int
    execution: ExecutionOptions

    def train_and_save(self) -> Pretrained:
        """Train and write the encoder, resuming from a checkpoint or reusing a completed run."""
        settings, diagnostics = self.settings, Diagnostics()
        factory = EncoderFactory(settings, (" ".join(passage.sides[0]) for passage in self.corpus))
        parent_directory = self.output_directory.resolve().parent
        with (
            convert_write_errors(self.output_directory),
            closing(ExampleStore(parent_directory, factory.config.vocab_size)) as examples,
        ):
            tokenize_corpus(self.corpus, factory.sequence_tokenizer, examples, diagnostics)
            max_held_out_count = (
                _MAX_HELD_OUT_PAIRS if settings.is_alignment_task else _MAX_HELD_OUT_SENTENCES
            )
            dataset = PretrainingDataset(examples, *examples.split_indices(max_held_out_count))
            if not len(dataset.training_indices):
                raise self.corpus.create_insufficient_text_error(diagnostics)
            base_model_identity = factory.get_identity(), hash_path(settings.encoder)
            run_fingerprint = compute_fingerprint(
                settings, self.seed, examples.get_digest(), base_model_identity
            )
            if completed_result := self._load_completed_result(run_fingerprint):
                return completed_result
            if (self.output_directory / MANIFEST_FILENAME).exists():
                log.warning(
                    f"{self.output_directory} contains the encoder of another run, which will be "
                    "replaced when this run ends. Retrain any `fast` tagger that uses it."
                )
            if settings.uses_aligner_links:
                aligner = Aligner(
                    settings.encoder, layer=settings.layer, **self.execution.to_keywords()
                )
                add_aligner_links(self.corpus, factory.sequence_tokenizer, examples, aligner)
            checkpoint = Checkpoint.from_output_directory(
                self.output_directory, run_fingerprint, CHECKPOINT_KEY_MAP
            )
            network, result = self._train_network(factory, dataset, checkpoint, diagnostics)
        public_result = result.strip_paths(self.input_paths)
        encoder_output = create_encoder_output(self.output_directory, self.input_paths)
        with encoder_output.stage_files() as staging_directory:
            factory.save_encoder(network, staging_directory)
            manifest = PretrainingManifest(
                run_fingerprint=run_fingerprint,
                weights_hash=hash_path(staging_directory / WEIGHTS_FILENAME),
                result=public_result,
            )
            (staging_directory / MANIFEST_FILENAME).write_bytes(
                msgspec.json.format(msgspec.json.encode(manifest))
            )
            (staging_directory / MODEL_CARD_FILENAME).write_text(
                public_result.render_model_card(), encoding="utf-8"
            )
        checkpoint.path.unlink(missing_ok=True)
        return replace(result, notes=[*result.notes, *encoder_output.notes])

    def _train_network(
        self,
        factory: EncoderFactory,
        dataset: PretrainingDataset,
        checkpoint: Checkpoint,
        diagnostics: Diagnostics,
    ) -> tuple[PretrainingNetwork, Pretrained]:
        torch.manual_seed(self.seed)
        network, device = (
            factory.create_network(dataset.examples.subword_frequencies),
            select_torch_device(self.execution.device),
        )
        objectives = PretrainingObjectives(
            network, self.settings, sorted({*factory.alignment_layer_by_purpose.values()})
        )
        state = fit_encoder(
            network, objectives, dataset, self.settings, self.seed, device, checkpoint
        )
        return network, Pretrained(
            folder=str(self.output_directory),
            settings=self.settings,
            seed=self.seed,
            device=device.type,
            files=self.corpus.files,
            examples=len(dataset.training_indices),
            subwords=int(dataset.examples.lengths[dataset.training_indices].sum()),
            trained_layers=factory.trained_layer_count,
            trained_weights=sum(weights.numel() for weights in network.model.parameters()),
            steps=state.step,
            held_out_examples=len(dataset.held_out_indices),
            held_out_loss=state.held_out_losses,
            resumed_at_step=state.resumed_at_step,
            notes=[*self.corpus.get_messages(), *diagnostics.format_lines()],
        )

    def _load_completed_result(self, run_fingerprint: str) -> Pretrained | None:
        manifest = read_pretraining_manifest(self.output_directory)
        if manifest and (manifest.run_fingerprint, manifest.weights_hash) == (
            run_fingerprint,
            hash_path(self.output_directory / WEIGHTS_FILENAME),
        ):
            notes = [
                *manifest.result.notes,
                "inputs and settings are unchanged, so the encoder was kept",
            ]
            current_fields = {
                "folder": str(self.output_directory),
                "files": self.corpus.files,
                "settings": self.settings,
            }
            return replace(manifest.result, notes=notes, **current_fields)
        return None
