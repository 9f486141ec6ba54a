/* Runs a script in the libpython that it is linked to: host_linked SCRIPT [sub]
 *
 * It declares what it uses, so that one source serves every version without its headers. */
#include <stdio.h>

void Py_Initialize(void);
void *Py_NewInterpreter(void);
int PyRun_SimpleFileExFlags(FILE *file, const char *name, int close, void *flags);

/* Without -fPIC, naming a library's variable moves it into the executable. */
extern char PyCode_Type[], _PyRuntime[], Py_Version[];
void *volatile used;

int main(int argc, char **argv) {
    used = PyCode_Type;
#if VERSION >= 307
    used = _PyRuntime;
#endif
#if VERSION >= 311
    used = Py_Version;
#endif
    FILE *script = fopen(argv[1], "r");
    Py_Initialize();
    if (!script || (argc > 2 && !Py_NewInterpreter()))
        return 1;
    return PyRun_SimpleFileExFlags(script, argv[1], 1, NULL) != 0;
}
