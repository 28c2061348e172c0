"""Every command, as a command line and as a Python call, on the files from `command_inputs`."""

from typing import NamedTuple

AWESOME_ALIGN, PIPELINE = "awesome-align", "transformers' pipeline"
MATCHER, SEQEVAL, SEQSCORE = "PhraseMatcher", "seqeval", "seqscore"


class CommandCase(NamedTuple):
    """One timed command. `call` is Python source for a call on the spanferry module."""

    command_line: str
    call: str
    peer: str | None = None

    @property
    def name(self) -> str:
        """The command's name: the words before the first file name."""
        return " ".join(self.command_line.partition(".")[0].split()[:-1])

    @property
    def title(self) -> str:
        """The row heading in a result table."""
        return f"`{self.name}`" + ", against gold" * self.command_line.startswith(
            "report predicted"
        )


# These commands run a model, so their large input is a tenth the size of that of FILE_CASES.
MODEL_CASES = [
    CommandCase(
        "project en.conll es.txt -o out/es.conll",
        "project('en.conll', 'es.txt', 'out/es.conll')",
        AWESOME_ALIGN,
    ),
    CommandCase(
        "align en.conll es.txt -o out/links",
        "align_files('en.conll', 'es.txt', 'out/links')",
        AWESOME_ALIGN,
    ),
    CommandCase("tag en.txt -o out/en.jsonl", "tag('en.txt', 'out/en.jsonl')", PIPELINE),
    CommandCase(
        "translate en.conll --from en --to es --engine apertium -o out/es.conll",
        "translate('en.conll', 'out/es.conll', source_language='en', target_language='es', "
        "engine='apertium')",
    ),
    CommandCase(
        "lexicon build en.conll es.txt -o out/lexicon.tsv",
        "build_lexicon('en.conll', 'es.txt', 'out/lexicon.tsv')",
    ),
    CommandCase(
        "train es.jsonl -o out/model --epochs 1", "train('es.jsonl', 'out/model', epochs=1)"
    ),
    CommandCase(
        "build en.conll es.txt -o out/all --epochs 1",
        "build('en.conll', 'es.txt', 'out/all', epochs=1)",
    ),
    CommandCase(
        "pretrain es.txt -o out/encoder --epochs 1", "pretrain('es.txt', 'out/encoder', epochs=1)"
    ),
    CommandCase("experiment recipe.toml -o out/grid", "experiment('recipe.toml', 'out/grid')"),
]
FILE_CASES = [
    CommandCase(
        "score predicted.conll --gold en.conll", "score('predicted.conll', 'en.conll')", SEQEVAL
    ),
    CommandCase(
        "convert en.conll -o out/en.conll --scheme bioes",
        "convert('en.conll', 'out/en.conll', writing=spanferry.WriteOptions(scheme='bioes'))",
        SEQSCORE,
    ),
    CommandCase(
        "lexicon apply es.txt --lexicon lexicon.tsv -o out/es.jsonl",
        "apply_lexicon('es.txt', 'lexicon.tsv', 'out/es.jsonl')",
        MATCHER,
    ),
    CommandCase("check en.conll", "check('en.conll')"),
    CommandCase("agree predicted.conll en.conll", "agree('predicted.conll', 'en.conll')"),
    CommandCase("split en.conll -o out/data", "split('en.conll', 'out/data')"),
    CommandCase(
        "report predicted.conll --gold en.conll -o out/report.html",
        "report('predicted.conll', 'out/report.html', gold='en.conll')",
    ),
    CommandCase("report es.jsonl -o out/report.html", "report('es.jsonl', 'out/report.html')"),
    CommandCase(
        "review simulate es.jsonl --gold es.conll --queue gain,random",
        "simulate_review('es.jsonl', 'es.conll', queues=['gain', 'random'])",
    ),
    CommandCase(
        "review export es.jsonl -o out/es.conll", "export_review('es.jsonl', 'out/es.conll')"
    ),
    CommandCase("review agree es.jsonl", "compare_reviewers('es.jsonl')"),
    CommandCase(
        "lexicon import lexicon.tsv -o out/lexicon.csv",
        "import_lexicon('lexicon.tsv', 'out/lexicon.csv')",
    ),
    CommandCase(
        "lexicon export lexicon.tsv -o out/patterns.jsonl",
        "export_lexicon('lexicon.tsv', 'out/patterns.jsonl')",
    ),
]
