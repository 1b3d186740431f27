"""Row-wise quantized tables, their embedding bags, and float16."""
