"""What a person does who looks after a corpus: browse it, compare versions, and act on many."""
