"""Pipeline stages that run again only when their inputs or settings change."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.diagnostics import Result
from spanferry.core.progress import log
from spanferry.execution.fingerprint import compute_fingerprint, hash_path
from spanferry.io.directory import EDITABLE_FILE_NAMES, OutputDirectory, hash_file
from spanferry.io.output import convert_write_errors, get_sidecar_path, open_atomic_output


class StageResult(Struct, frozen=True):
    """The result of a stage's most recent run."""

    text: str
    result_fields: dict[str, Any] = msgspec.field(name="facts")  # the result's `to_dict()`
    seconds: float
    skipped: bool = False
    edited: tuple[str, ...] = ()  # outputs that the user changed after that run

    def decode_result[T](self, result_type: type[T]) -> T:
        """Return the stage's result as `result_type`, whether it ran or was skipped.

        Stored fields that `result_type` does not declare are ignored.
        """
        return msgspec.convert(self.result_fields, result_type, dec_hook=_decode_counter)


def _decode_counter(field_type: type, value: Any) -> Counter[Any]:
    if get_origin(field_type) is not Counter:
        raise NotImplementedError(field_type)
    return Counter(value)


class _StageMarker(Struct, frozen=True):
    fingerprint: str
    outputs: dict[str, str | None]  # relative path -> content hash
    stage: StageResult
    has_manifest: bool = False  # False in the markers of versions up to 0.3.0


class StageRunner:
    """A runner of stages whose outputs are in `directory`.

    Each completed stage has a marker file in `marker_directory`. `subdirectories` are outputs
    with a separate manifest, which the stage's action maintains.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        marker_directory: Path,
        subdirectories: Sequence[OutputDirectory] = (),
    ) -> None:
        self._directory, self._subdirectories = directory, subdirectories
        self._root_directory, self._marker_directory = directory.path, marker_directory
        self.results: dict[str, StageResult] = {}

    def run_stage(
        self,
        name: str,
        run_action: Callable[[], Result],
        *,
        inputs: Sequence[Path] = (),
        settings: object = None,
        outputs: Sequence[Path] = (),
        force: bool = False,
    ) -> StageResult:
        """Call `run_action`, unless `outputs` exist and `inputs` and `settings` are unchanged.

        With `force`, it is always called. An output that the user has edited is never overwritten.
        """
        marker_path = self._marker_directory / f"{name}.done.json"
        fingerprint = compute_fingerprint([hash_path(file) for file in inputs], settings)
        output_names = [file.relative_to(self._root_directory).as_posix() for file in outputs]
        previous_names: list[str] = []
        if marker := _read_marker(marker_path):
            previous_names = list(marker.outputs)
            current_hashes = {
                file: hash_path(self._root_directory / file) for file in previous_names
            }
            edited_names = tuple(
                output_name
                for output_name, digest in current_hashes.items()
                if digest not in (None, marker.outputs[output_name])
            )
            is_complete = previous_names == output_names and None not in current_hashes.values()
            if marker.fingerprint == fingerprint and is_complete and not force:
                self.results[name] = replace(marker.stage, skipped=True, edited=edited_names)
                return self.results[name]
        for subdirectory in self._subdirectories:
            if any(file.is_relative_to(subdirectory.path) for file in outputs):
                subdirectory.check_conflicts()
        root_output_names = [
            file for file in output_names if self._find_owner(file) is self._directory
        ]
        obsolete_names = [
            file
            for file in previous_names
            if file not in output_names and self._find_owner(file) is self._directory
        ]
        with self._directory.claim_files(root_output_names, obsolete_names):
            # With a stale marker, the output of a killed run would look like a user edit.
            with convert_write_errors(marker_path):
                marker_path.unlink(missing_ok=True)
            log.info(f"Stage: {name}")
            start_time = time.monotonic()
            result = run_action()
        result_fields = msgspec.json.decode(msgspec.json.encode(result.to_dict()))
        stage_result = self.results[name] = StageResult(
            str(result), result_fields, round(time.monotonic() - start_time, 1)
        )
        output_hashes = {file: hash_path(self._root_directory / file) for file in output_names}
        with open_atomic_output(marker_path) as stream:
            stream.write(
                msgspec.json.encode(
                    _StageMarker(fingerprint, output_hashes, stage_result, has_manifest=True)
                )
            )
        return stage_result

    def restore_manifests(self, unmarked_files: Sequence[Path] = ()) -> None:
        """Rebuild missing manifests from the hashes in the stage markers.

        `unmarked_files` are in the root directory, and every run rewrites them outside any stage.
        """
        hashes_by_directory: dict[OutputDirectory, dict[str, list[str]]] = {
            directory: {}
            for directory in (self._directory, *self._subdirectories)
            if not directory.has_manifest()
        }
        if not hashes_by_directory:
            return

        def add_entry(owner: OutputDirectory, file: Path, is_unchanged: bool) -> None:
            if owner in hashes_by_directory and file.is_file():
                name = file.relative_to(owner.path).as_posix()
                hashes_by_directory[owner][name] = [hash_file(file)] if is_unchanged else []

        markers = list(filter(None, map(_read_marker, self._marker_directory.glob("*.done.json"))))
        with convert_write_errors(self._root_directory):
            for file in unmarked_files if markers else ():
                add_entry(self._directory, file, True)
            for marker in markers:
                for name, digest in marker.outputs.items():
                    output, owner = self._root_directory / name, self._find_owner(name)
                    is_unchanged = hash_path(output) == digest
                    for file in _list_output_files(output, owner):
                        # If `marker.has_manifest`, `digest` may include the user's edits to an
                        # editable file, so that file is not registered as generated.
                        if not (marker.has_manifest and file.name in EDITABLE_FILE_NAMES):
                            add_entry(owner, file, is_unchanged)
        for directory, hashes in hashes_by_directory.items():
            directory.register_files(hashes)

    def _find_owner(self, name: str) -> OutputDirectory:
        """Return the output whose manifest covers `name`, a path relative to the root."""
        file = self._root_directory / name
        for directory in self._subdirectories:
            if file == directory.path or (
                file.parent == directory.path
                and (file.name in EDITABLE_FILE_NAMES or directory.matches_name(file.name))
            ):
                return directory
        return self._directory


def _list_output_files(output: Path, owner: OutputDirectory) -> list[Path]:
    """Return a file and its sidecar, or the files in a directory that belong to `owner`."""
    if not output.is_dir():
        return [output, get_sidecar_path(output)]
    return [
        file
        for file in output.iterdir()
        if file.name in EDITABLE_FILE_NAMES or owner.matches_name(file.name)
    ]


def _read_marker(path: Path) -> _StageMarker | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_StageMarker)
    except OSError, msgspec.DecodeError:
        return None
