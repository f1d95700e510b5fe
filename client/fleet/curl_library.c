#include "client/fleet/curl_library.h"

#include <dlfcn.h>

#ifdef __APPLE__
#define LIBRARY "libcurl.4.dylib"
#else
#define LIBRARY "libcurl.so.4"
#endif

struct curl_library libcurl;

#define FIND_CURL_FUNCTION(name) &&(libcurl.name = dlsym(library, "curl_" #name))

int curl_library_load(struct error *err)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);
	if (library CURL_FUNCTIONS(FIND_CURL_FUNCTION))
		return 0;
	return error_set(err, -ENOSYS, "cannot load libcurl: %s\n  install it (Debian: libcurl4)",
			 dlerror());
}
