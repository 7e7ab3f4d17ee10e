#ifndef CEDE_CLI_CAPTURE_FILES_H
#define CEDE_CLI_CAPTURE_FILES_H

/* Replaces with '_' whatever is not a letter, a digit or '-'. */
void cede_make_file_name(char *text);

/* Opens a directory to write in, first making it and its parents, private to the user, where they
 * are missing. Logs why it returns -1. */
int cede_open_output_dir(const char *path);

#endif
