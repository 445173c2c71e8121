// Offers RCCL one version of the preloaded tool library's plugin, under the name PLUGIN.
#include <dlfcn.h>
#include <string.h>

#define TEXT(name) #name
#define TEXT_OF(name) TEXT(name)

__attribute__((visibility("protected"))) void* PLUGIN[6];

__attribute__((constructor)) static void copy(void) {
  memcpy(PLUGIN, dlsym(dlopen(NULL, RTLD_NOW), TEXT_OF(PLUGIN)), sizeof PLUGIN);
}
