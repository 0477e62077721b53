"""Models with random weights and a vocabulary of letters, which train in milliseconds."""

import string

import pytest

from support.corpus import write

PUBLIC = {
    "leave.md": "parents get sixteen weeks of leave\nholidays are thirty days a year",
    "travel.md": "trains are booked in second class\nhotels cost at most ninety a night",
    "laptops.md": "laptops are replaced after four years",
    "kiln.md": "the kiln cools for two days before it is opened",
}


@pytest.fixture
def handbook(lake):
    write(lake, PUBLIC)
    write(lake, {"budget.md": "the merger with acme costs a fortune"}, readers=("group:finance",))
    write(lake, {"draft.md": "an unapproved rumour"}, approve=False)
    return PUBLIC


@pytest.fixture
def questions(tmp_path):
    file = tmp_path / "questions.csv"
    file.write_text(
        "question,document,answer\n"
        "how long may a father stay at home,leave.md,sixteen weeks\n"
        "how much vacation is there,leave.md,thirty days\n"
        "what may hotels cost,travel.md,\n"
        "when do i get a new computer,laptops.md,\n"
        "what does buying acme cost,budget.md,\n"
        "do acme staff get leave,budget.md,\n"
        "do acme staff get leave,leave.md,\n"
        "is the rumour true,draft.md,\n"
    )
    return file


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    import torch
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    torch.manual_seed(0)
    folder, letters = tmp_path_factory.mktemp("encoder"), string.ascii_lowercase
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    tokenizer = BertTokenizer({word: id for id, word in enumerate(words)}, eos_token="[SEP]")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    config = BertConfig(vocab_size=len(words), num_hidden_layers=1, initializer_range=0.2, **sizes)
    BertForMaskedLM(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def decoder(tmp_path_factory):
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("decoder")
    symbols = ["<|endoftext|>", "Ġ", "Ċ", *string.ascii_lowercase]  # a space and a line's end
    GPT2Tokenizer({symbol: id for id, symbol in enumerate(symbols)}, []).save_pretrained(folder)
    sizes = {"n_embd": 32, "n_head": 2, "n_layer": 1, "n_positions": 64}
    config = GPT2Config(vocab_size=len(symbols), bos_token_id=0, eos_token_id=0, **sizes)
    GPT2LMHeadModel(config).save_pretrained(folder)
    return str(folder)
