"""Reading files, directories, compilation databases and corpora as projects."""
