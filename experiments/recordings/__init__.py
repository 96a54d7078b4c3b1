"""The study of classify, segment and predict."""
