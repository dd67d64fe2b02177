"""Files → Annotations. Each format only parses; `clean` validates, clips and counts for all."""
