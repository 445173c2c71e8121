// The tool library as it looks while the loader is mapping it: its code is there, and its
// variables still have other bytes of the file.
unsigned long rocfetto_attach_entry_1 = 0xa70000000000;
