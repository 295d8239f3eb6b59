// Pages, and the NUMA nodes that they are on.
#ifndef ENVSCALE_OS_MEMORY_H
#define ENVSCALE_OS_MEMORY_H

#include <stddef.h>

size_t es_page_size(void);
size_t es_machine_memory(void);

// Zeroed pages that take no memory, and have no NUMA node, until a thread touches them.
void *es_map_pages(size_t size);
void es_unmap_pages(void *pages, size_t size);

// Leaves each page on the node of the thread that first touches it.
void es_keep_pages_local(void *pages, size_t size);

#endif
