"""Recipe steps that call a command's function. Their keys are that command's options."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from spanferry.core.diagnostics import Diagnostics, Result
from spanferry.core.errors import UsageError
from spanferry.core.validation import normalize_items
from spanferry.datasets.label_map import LabelMap
from spanferry.pipelines.experiment.step import (
    NameOrNames,
    RecipeContext,
    RecipeStep,
    check_encoder,
    write_step_records,
)
from spanferry.pretraining.api import pretrain
from spanferry.pretraining.settings import resolve_pretraining_settings
from spanferry.projection.api import project
from spanferry.projection.projector import Projector
from spanferry.review.api.simulate import apply_gold_answers
from spanferry.tagger.api.tag import tag
from spanferry.tagger.tagger import parse_models
from spanferry.translation.api import translate
from spanferry.translation.engines.families import MODEL_FAMILIES
from spanferry.translation.translator import Translator


class TagStep(RecipeStep, frozen=True, kw_only=True):
    """A step that runs `spanferry tag`."""

    tag: str
    model: NameOrNames = ()
    map: NameOrNames = ()
    labels: NameOrNames = ()

    def list_dependencies(self) -> tuple[str, ...]:
        return (self.tag,)

    def list_parallel_datasets(self) -> tuple[str, ...]:
        return self.list_dependencies()

    def list_models(self) -> tuple[str, ...]:
        return tuple(choice.name for choice in parse_models([*normalize_items(self.model)]))

    def list_resources(self) -> tuple[str, ...]:
        return *self.list_models(), *normalize_items(self.map)

    def check_options(self, context: RecipeContext) -> None:
        LabelMap(map(context.resolve_resource, normalize_items(self.map)))

    def create_output(self, output_path: Path, context: RecipeContext) -> Result:
        models = [
            f"{','.join(sorted(model_labels))}={context.resolve_resource(name)}"
            for name, model_labels in parse_models([*normalize_items(self.model)])
        ]
        return tag(
            context.get_output_path(self.tag),
            output_path,
            model=models,
            label_map=[*map(context.resolve_resource, normalize_items(self.map))],
            labels=self.labels,
            **context.execution.to_keywords(),
        )


class ProjectStep(RecipeStep, frozen=True, kw_only=True):
    """A step that runs `spanferry project`."""

    project: str
    onto: str
    method: str | None = None
    encoder: str | None = None
    layer: int | None = None
    lexicon: str | None = None
    links: str | None = None
    links_base: int | None = None
    max_gap: int | None = None
    nearest: str | None = None
    clitics: str = "whole"
    pair_check: bool = True

    def list_dependencies(self) -> tuple[str, ...]:
        return self.project, self.onto

    def list_parallel_datasets(self) -> tuple[str, ...]:
        return self.list_dependencies()

    def list_input_files(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.lexicon, self.links)))

    def list_models(self) -> tuple[str, ...]:
        return self.list_resources()

    def list_resources(self) -> tuple[str, ...]:
        return (self.encoder,) if self.encoder else ()

    def _get_keywords(self, context: RecipeContext) -> dict[str, Any]:
        passthrough_fields = "layer", "max_gap", "nearest", "clitics", "pair_check"
        return {name: getattr(self, name) for name in passthrough_fields} | {
            "method": self.method or ("links" if self.links else "spans"),
            "encoder": self.encoder and context.resolve_resource(self.encoder),
            "lexicon": self.lexicon and context.get_input_path(self.lexicon),
            **context.execution.to_keywords(),
        }

    def check_options(self, context: RecipeContext) -> None:
        Projector(**self._get_keywords(context))  # validates without loading a model
        check_encoder(self.encoder, context, self.layer)

    def create_output(self, output_path: Path, context: RecipeContext) -> Result:
        return project(
            context.get_output_path(self.project),
            context.get_output_path(self.onto),
            output_path,
            links=self.links and context.get_input_path(self.links),
            links_base=self.links_base,
            **self._get_keywords(context),
        )


class TranslateStep(
    RecipeStep, frozen=True, kw_only=True, rename={"source": "from", "target": "to"}
):
    """A step that runs `spanferry translate`."""

    translate: str
    source: str
    target: str
    engine: str
    engine_options: dict[str, Any] = field(default_factory=dict)
    strategy: str | None = None
    marker_style: str | None = None
    strict: bool = False
    encoder: str | None = None

    def list_dependencies(self) -> tuple[str, ...]:
        return (self.translate,)

    def list_models(self) -> tuple[str, ...]:
        names = self.encoder, self.engine in MODEL_FAMILIES and self.engine_options.get("model")
        return tuple(map(str, filter(None, names)))

    def list_resources(self) -> tuple[str, ...]:
        return tuple(map(str, filter(None, (self.encoder, self.engine_options.get("model")))))

    def _get_keywords(self, context: RecipeContext) -> dict[str, Any]:
        engine_options = dict(self.engine_options)
        if model := engine_options.get("model"):
            engine_options["model"] = context.resolve_resource(str(model))
        passthrough_fields = "engine", "strategy", "marker_style", "strict"
        return {name: getattr(self, name) for name in passthrough_fields} | {
            "source_language": self.source,
            "target_language": self.target,
            "engine_options": engine_options,
            "encoder": self.encoder and context.resolve_resource(self.encoder),
            **context.execution.to_keywords(),
        }

    def check_options(self, context: RecipeContext) -> None:
        if self.engine == "file":
            raise UsageError(
                "the engine 'file' requires manual translation, so a recipe cannot use it. "
                "Use a 'project' step on the translated lines.",
                code="invalid_recipe",
            )
        Translator(**self._get_keywords(context))  # validates without sending a request
        check_encoder(self.encoder, context)

    def create_output(self, output_path: Path, context: RecipeContext) -> Result:
        return translate(
            context.get_output_path(self.translate), output_path, **self._get_keywords(context)
        )


class ReviewStep(RecipeStep, frozen=True, kw_only=True):
    """A step that simulates a review of the dataset `review`, with answers from `gold`.

    If `rival` is set, only the spans on which that dataset disagrees are reviewed.
    """

    review: str
    gold: str
    rival: str | None = None

    def list_dependencies(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.review, self.gold, self.rival)))

    def list_parallel_datasets(self) -> tuple[str, ...]:
        return self.list_dependencies()

    def create_output(self, output_path: Path, context: RecipeContext) -> Result:
        return write_step_records(
            apply_gold_answers(*map(context.get_output_path, self.list_dependencies())),
            output_path,
            Diagnostics(),
        )


class PretrainStep(RecipeStep, frozen=True, kw_only=True):
    """A step that runs `spanferry pretrain`."""

    pretrain: str
    target: str | None = None
    encoder: str | None = None
    links: str | None = None
    links_base: int | None = None
    exclude: NameOrNames = ()
    paper: bool = False
    seed: Annotated[int, Meta(ge=0)] = 0
    settings: dict[str, Any] = field(default_factory=dict)

    def list_dependencies(self) -> tuple[str, ...]:
        return self.pretrain, *filter(None, [self.target]), *normalize_items(self.exclude)

    def list_parallel_datasets(self) -> tuple[str, ...]:
        return self.pretrain, *filter(None, [self.target])

    def list_input_files(self) -> tuple[str, ...]:
        return (self.links,) if self.links else ()

    def list_models(self) -> tuple[str, ...]:
        return self.list_resources()

    def list_resources(self) -> tuple[str, ...]:
        return (self.encoder,) if self.encoder else ()

    def check_options(self, context: RecipeContext) -> None:
        if reserved_keys := {*self.__struct_fields__, "parallel", "gold"}.intersection(
            self.settings
        ):
            raise UsageError(
                f"the key {min(reserved_keys)!r} is not allowed in 'settings'.",
                code="invalid_recipe",
            )
        input_flags: dict[str, Any] = {"parallel": bool(self.target), "gold": bool(self.links)}
        resolve_pretraining_settings(
            paper=self.paper, encoder=self.encoder, **input_flags, **self.settings
        )
        check_encoder(self.encoder, context)

    def create_output(self, output_path: Path, context: RecipeContext) -> Result:
        return pretrain(
            context.get_output_path(self.pretrain),
            output_path,
            target=self.target and context.get_output_path(self.target),
            encoder=self.encoder and context.resolve_resource(self.encoder),
            links=self.links and context.get_input_path(self.links),
            links_base=self.links_base,
            exclude=[*map(context.get_output_path, normalize_items(self.exclude))],
            paper=self.paper,
            seed=self.seed,
            **context.execution.to_keywords(),
            **self.settings,
        )
