#include "os/memory.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t es_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

size_t es_machine_memory(void) { return (size_t)sysconf(_SC_PHYS_PAGES) * es_page_size(); }

void *es_map_pages(size_t size) {
  void *pages = mmap(NULL, size + 1, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return NULL;
  // A huge page would put its neighbours' envs on the first toucher's node.
  madvise(pages, size + 1, MADV_NOHUGEPAGE);
  return pages;
}

void es_unmap_pages(void *pages, size_t size) {
  if (pages) munmap(pages, size + 1);
}

// The kernel's automatic balancing would move an env's pages to whoever last stole it. It leaves
// alone a mapping that has a policy. One that the user has set stands, and a refusal does no harm.
void es_keep_pages_local(void *pages, size_t size) {
  int policy = -1;
  if (syscall(SYS_get_mempolicy, &policy, NULL, 0L, NULL, 0L) == 0 && policy == MPOL_DEFAULT) {
    syscall(SYS_mbind, pages, size + 1, (long)MPOL_LOCAL, NULL, 0L, 0L);
  }
}
