"""Reading a CoNLL file with SeqScore, as an independent check of the writer."""

from seqscore.conll import LineSpec, ingest_conll_file


def read_seqscore_mentions(path, scheme):
    """Return each sentence's (text, label) mentions, grouped by document."""
    documents = ingest_conll_file(
        path,
        scheme,
        "utf-8",
        LineSpec(0, -1),
        ignore_document_boundaries=False,
        allow_comment_lines=False,
    )
    return [
        [
            [
                (" ".join(sequence.mention_tokens(mention)), mention.type)
                for mention in sequence.mentions
            ]
            for sequence in document
        ]
        for document in documents
    ]
