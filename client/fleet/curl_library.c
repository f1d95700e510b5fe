#include "client/fleet/curl_library.h"

#include <dlfcn.h>

#include "base/platform.h"

struct curl_library libcurl;

#define FIND_CURL_FUNCTION(name) &&(libcurl.name = dlsym(library, "curl_" #name))

int curl_library_load(struct error *err)
{
	void *library = dlopen(platform_curl_library, RTLD_NOW);
	if (library CURL_FUNCTIONS(FIND_CURL_FUNCTION))
		return 0;
	return error_set(err, -ENOSYS, "cannot load libcurl: %s\n  install it (Debian: libcurl4)",
			 dlerror());
}
