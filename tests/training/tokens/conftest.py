import random

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SENTENCE = "the lake keeps every table and branch of its data while a model trains on café 東京"


@pytest.fixture(scope="session")
def texts():
    """400 documents by key, from one word to many rows long."""
    dice, words = random.Random(0), SENTENCE.split()
    sizes = (int(dice.lognormvariate(3, 1.3)) for _ in range(400))
    return {f"d{n}": " ".join([str(n), *dice.choices(words, k=k)]) for n, k in enumerate(sizes)}


@pytest.fixture(scope="session")
def tokenizer(texts):
    """Its end-of-text token is 0."""
    made = Tokenizer(models.BPE())
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=320, special_tokens=["<|endoftext|>"], initial_alphabet=alphabet
    )
    made.train_from_iterator(texts.values(), trainer)
    return made
