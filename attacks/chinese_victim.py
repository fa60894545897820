"""Fine-tunes the study's Chinese classifier, as no public one is small enough for it."""

import sys
from pathlib import Path

import torch
import transformers

from benchmarks.common import data_file
from robustkit.data.dataset import load_dataset
from robustkit.models.hf.checkpoints import quiet

BERT = "google-bert/bert-base-chinese"
LAYERS, ROWS, BATCH, TOKENS, RATE = 4, 2000, 16, 48, 1e-4


def train(folder: Path) -> None:
    """The lowest layers of BERT, for one pass over a sample of the food delivery reviews."""
    torch.manual_seed(0)
    with quiet():
        tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            BERT, num_hidden_layers=LAYERS, id2label={0: "negative", 1: "positive"}
        ).train()
    network.base_model.embeddings.requires_grad_(False)
    rows = load_dataset(data_file("chinese/waimai_train.csv")).sample(ROWS, seed=0)
    rows.sort(key=lambda row: len(row.fields[0]))  # so that batches need little padding
    batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
    optimizer = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], RATE)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 10, len(batches))
    for index in torch.randperm(len(batches)).tolist():
        texts = [row.fields[0] for row in batches[index]]
        inputs = tokenizer(
            texts, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt"
        )
        labels = torch.tensor([int(row.label or "") for row in batches[index]])
        network(**inputs, labels=labels).loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    draft = folder.with_name(f"{folder.name}.partial")
    network.save_pretrained(draft)
    tokenizer.save_pretrained(draft)
    draft.rename(folder)


if __name__ == "__main__":
    train(Path(sys.argv[1]))
