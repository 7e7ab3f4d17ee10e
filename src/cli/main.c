#include <getopt.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"

#define USAGE_STATUS 2
#define FAILURE_STATUS 125
#define OWN_OPTIONS_MAX 16

enum {
    OPTION_JSON = 256,
    OPTION_SETTING,                                   /* plus its row */
    OPTION_OWN = OPTION_SETTING + CEDE_SETTING_COUNT, /* plus its index */
};

extern struct cede_command __start_cede_commands[], __stop_cede_commands[];

#define EACH_COMMAND(command)                                        \
    for (const struct cede_command *command = __start_cede_commands; \
         command < __stop_cede_commands; command++)

#define EACH_OPTION(own, command) \
    for (const struct cede_option *own = (command)->options; own && own->flag; own++)

static _Noreturn void run_out_of_memory(void)
{
    cede_log("out of memory");
    exit(FAILURE_STATUS);
}

char *cede_cli_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        run_out_of_memory();
    return text;
}

void *cede_cli_resize(void *array, size_t count, size_t size_bytes)
{
    array = reallocarray(array, count ? count : 1, size_bytes);
    if (!array)
        run_out_of_memory();
    return array;
}

char *cede_cli_path(const char *relative)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        cede_log("cannot find where cede is installed: /proc/self/exe: %m");
        exit(FAILURE_STATUS);
    }
    return cede_cli_format("%s/%s", dirname(dirname(self)), relative);
}

static int by_place(const void *left, const void *right)
{
    return ((const struct cede_command *)left)->place - ((const struct cede_command *)right)->place;
}

static void print_overview(FILE *to)
{
    qsort(__start_cede_commands, (size_t)(__stop_cede_commands - __start_cede_commands),
          sizeof(struct cede_command), by_place);
    fputs("Usage: cede COMMAND [OPTIONS]\n\n"
          "Makes CUDA and OpenCL programs give way to more urgent ones on the same device.\n\n"
          "Commands:\n",
          to);
    EACH_COMMAND (command)
        fprintf(to, "  %-9s%s\n", command->name, command->summary);
    fputs("\nExamples:\n"
          "  cede run --priority low  -- python train.py\n"
          "  cede run --priority high -- python serve.py\n"
          "  cede ps\n\n"
          "`cede COMMAND --help` says more, and `cede --version` gives the version.\n",
          to);
}

static bool takes(const struct cede_command *command, const struct cede_setting *setting)
{
    for (const char *const *flag = command->flags; setting->flag && *flag; flag++)
        if (!strcmp(*flag, setting->flag))
            return true;
    return false;
}

static void print_help(const struct cede_command *command)
{
    printf("Usage: cede %s [OPTIONS]%s\n\n%s\nOptions:\n", command->name, command->usage,
           command->description);
    EACH_OPTION (own, command) {
        if (own->letter)
            printf("  -%c,", own->letter);
        printf("%*s--%s%s%s\n      %s\n", own->letter ? 1 : 2, "", own->flag,
               own->placeholder ? " " : "", own->placeholder ? own->placeholder : "", own->help);
    }
    for (int i = 0; i < CEDE_SETTING_COUNT; i++) {
        const struct cede_setting *row = &cede_setting_table[i];
        if (takes(command, row))
            printf("  --%s %s, or %s\n      %s\n", row->flag, row->placeholder, row->variable,
                   row->help);
    }
    if (command->has_json)
        puts("  --json\n      Print JSON.");
    printf("  -h, --help\n      Print this text.\n\nExamples:\n%s", command->examples);
}

/* A flag sets its variable, which is how it reaches the settings and the program. */
static bool set(const struct cede_setting *row, const char *text)
{
    struct cede_settings scratch;
    const char *expected = row->parse(text, &scratch);
    if (expected)
        cede_log("--%s is '%.200s'; expected %s", row->flag, text, expected);
    const char *before = row == cede_setting_find("plugin") ? getenv(row->variable) : NULL;
    char *value = cede_cli_format("%s%s%s", before ? before : "", before ? ":" : "", text);
    bool done = !expected && setenv(row->variable, value, 1) == 0;
    free(value);
    return done;
}

/* A command may be typed inside a job, whose settings are not meant for it. */
static void forget_other_settings(const struct cede_command *command)
{
    for (int i = 0; i < CEDE_SETTING_COUNT; i++)
        if (!takes(command, &cede_setting_table[i]))
            unsetenv(cede_setting_table[i].variable);
}

struct grammar {
    struct option options[CEDE_SETTING_COUNT + OWN_OPTIONS_MAX + 3];
    char letters[2 * OWN_OPTIONS_MAX + 4];
};

static int code_of(const struct cede_command *command, const struct cede_option *own)
{
    return own->letter ? own->letter : OPTION_OWN + (int)(own - command->options);
}

static struct grammar grammar_of(const struct cede_command *command)
{
    struct grammar grammar = {.options = {{"help", no_argument, NULL, 'h'}}};
    struct option *next = grammar.options + 1;
    char *letter = stpcpy(grammar.letters, command->runs_program ? "+:h" : ":h");
    if (command->has_json)
        *next++ = (struct option){"json", no_argument, NULL, OPTION_JSON};
    for (int i = 0; i < CEDE_SETTING_COUNT; i++)
        if (takes(command, &cede_setting_table[i]))
            *next++ = (struct option){cede_setting_table[i].flag, required_argument, NULL,
                                      OPTION_SETTING + i};
    EACH_OPTION (own, command) {
        *next++ = (struct option){own->flag, own->placeholder ? required_argument : no_argument,
                                  NULL, code_of(command, own)};
        if (own->letter)
            *letter++ = own->letter;
        if (own->letter && own->placeholder)
            *letter++ = ':';
    }
    return grammar;
}

static int run_command(const struct cede_command *command, int argc, char **argv)
{
    struct grammar grammar = grammar_of(command);
    bool json = false;
    int given[OWN_OPTIONS_MAX] = {0};
    for (int at = optind, option;
         (option = getopt_long(argc, argv, grammar.letters, grammar.options, NULL)) != -1;
         at = optind) {
        if (option == 'h') {
            print_help(command);
            return 0;
        }
        if (option == ':' || option == '?') {
            while (argv[at][0] != '-')
                at++; /* past operands */
            cede_log(option == ':' ? "%s needs a value; see `cede %s --help`"
                                   : "unknown option %s; see `cede %s --help`",
                     argv[at], command->name);
            return command->failure_status;
        }
        json |= option == OPTION_JSON;
        EACH_OPTION (own, command) {
            if (option != code_of(command, own))
                continue;
            if (given[own - command->options]++) {
                cede_log("--%s is given twice; see `cede %s --help`", own->flag, command->name);
                return command->failure_status;
            }
            *own->value_out = own->placeholder ? optarg : "";
        }
        if (option >= OPTION_SETTING && option < OPTION_OWN &&
            !set(&cede_setting_table[option - OPTION_SETTING], optarg))
            return command->failure_status;
    }
    if (!*command->usage && argv[optind]) {
        cede_log("unexpected argument '%s'; see `cede %s --help`", argv[optind], command->name);
        return command->failure_status;
    }
    if (!command->runs_program)
        forget_other_settings(command);
    struct cede_settings settings;
    if (!cede_settings_load(&settings))
        return command->failure_status;
    return command->run(&settings, json, argv + optind);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return USAGE_STATUS;
    }
    if (!strcmp(argv[1], "--version")) {
        puts("cede " CEDE_VERSION);
        return 0;
    }
    bool help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (help && argc == 2) {
        print_overview(stdout);
        return 0;
    }
    EACH_COMMAND (command) {
        if (strcmp(argv[1 + help], command->name) != 0)
            continue;
        if (!help)
            return run_command(command, argc - 1, argv + 1);
        print_help(command);
        return 0;
    }
    cede_log("unknown command '%s'; see `cede --help`", argv[1 + help]);
    return USAGE_STATUS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cede_log("cannot write the output: %m");
        return EXIT_FAILURE;
    }
    return status;
}
