"""One epoch of masked language modelling with transformers' Trainer, as its guides do it."""

import sys
from pathlib import Path

import transformers

model_directory, text_path, output_directory = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(model_directory)
lines = [line for line in Path(text_path).read_text("utf-8").split("\n") if line.strip()]
trainer = transformers.Trainer(
    transformers.AutoModelForMaskedLM.from_pretrained(
        model_directory, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
    ),
    transformers.TrainingArguments(
        output_directory,
        per_device_train_batch_size=32,
        learning_rate=3e-3,
        num_train_epochs=1,
        train_sampling_strategy="group_by_length",  # faster than the default, with less padding
        save_strategy="no",
    ),
    transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.25),
    [{"input_ids": ids} for ids in tokenizer(lines, truncation=True).input_ids],
)
trainer.train()
trainer.save_model()
