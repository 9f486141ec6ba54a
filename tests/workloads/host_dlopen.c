/* Waits for a line on stdin, then loads Python and runs a script: host_dlopen LIBPYTHON SCRIPT */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    puts("waiting yes");
    fflush(stdout);
    /* Unbuffered, so that the next line is left for the script. */
    for (char byte = 0; byte != '\n';)
        if (argc != 3 || read(0, &byte, 1) != 1)
            return 1;

    void *python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    FILE *script = fopen(argv[2], "r");
    if (!python || !script) {
        fprintf(stderr, "%s\n", python ? "cannot open the script" : dlerror());
        return 1;
    }
    void (*initialize)(void) = dlsym(python, "Py_Initialize");
    int (*run)(FILE *, const char *, int, void *) = dlsym(python, "PyRun_SimpleFileExFlags");
    initialize();
    return run(script, argv[2], 1, NULL) != 0;
}
