"""Fine-tuning on the documents that an audience may read. Their text stays in memory."""
