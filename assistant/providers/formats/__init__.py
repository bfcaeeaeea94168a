"""One reader and one writer for each wire. Provider formats stop here."""
