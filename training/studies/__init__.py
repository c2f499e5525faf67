"""Generated pieces in the forms and metres that annotated pop corpora lack."""
