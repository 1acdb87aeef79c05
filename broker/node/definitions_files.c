#include "broker/node/definitions_files.h"

static int order_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *definitions_files_list(const char *path)
{
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    if (!folder)
        g_ptr_array_add(files, g_strdup(path));
    for (const char *name = NULL; folder && (name = g_dir_read_name(folder));)
        if (name[0] != '.' && g_str_has_suffix(name, ".json"))
            g_ptr_array_add(files, g_build_filename(path, name, NULL));
    g_ptr_array_sort(files, order_paths);
    return files;
}

json_t *definitions_files_read(const char *path, struct error *error)
{
    g_autofree char *text = NULL;
    gsize len = 0;
    g_autoptr(GError) failure = NULL;
    if (!g_file_get_contents(path, &text, &len, &failure)) {
        error_set(error, "%s", failure->message);
        return NULL;
    }
    json_auto_t *file = json_parse(slice_of(text, len), SIZE_MAX, error);
    if (json_is_object(file))
        return g_steal_pointer(&file);
    if (file)
        error_set(error, "it is another kind of value");
    error_wrap(error, "not a JSON object");
    return NULL;
}
