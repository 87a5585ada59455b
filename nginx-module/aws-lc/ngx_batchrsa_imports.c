#include "ngx_batchrsa_imports.h"

#include <link.h>


/* The executable's dynamic linking tables, for 64-bit ELF. */

typedef struct {
    uintptr_t base;
    uintptr_t dynamic[DT_NUM]; /* the dynamic section's values, by tag */

    /* the pages that the dynamic linker has made read-only */
    uintptr_t relro_start;
    uintptr_t relro_end;
} ngx_batchrsa_executable_t;


static int ngx_batchrsa_read_executable(struct dl_phdr_info *info, size_t size,
                                        void *data);
static const void *ngx_batchrsa_get_table(ngx_batchrsa_executable_t *executable,
                                          int                        tag);
static ngx_int_t ngx_batchrsa_write_entry(ngx_batchrsa_executable_t *executable,
                                          uintptr_t address, uintptr_t value);


static_assert(sizeof(uintptr_t) == sizeof(Elf64_Addr));

/* ELF gives addresses as integers. NOLINTBEGIN(performance-no-int-to-ptr) */


ngx_int_t
ngx_batchrsa_redirect_import(const char *name, uintptr_t replacement,
                             ngx_log_t *log)
{
    size_t                    i, count;
    ngx_uint_t                t, redirected;
    const char               *names;
    const Elf64_Sym          *symbols, *symbol;
    const Elf64_Rela         *relocations;
    ngx_batchrsa_executable_t executable = {};

    /* an executable that is compiled with -fno-plt uses the second table */

    static const struct {
        int address_tag;
        int size_tag;
    } tables[] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};

    (void) dl_iterate_phdr(ngx_batchrsa_read_executable, &executable);

    symbols = ngx_batchrsa_get_table(&executable, DT_SYMTAB);
    names = ngx_batchrsa_get_table(&executable, DT_STRTAB);
    redirected = 0;

    for (t = 0; t < sizeof(tables) / sizeof(tables[0]); t++) {
        relocations =
            ngx_batchrsa_get_table(&executable, tables[t].address_tag);
        count = executable.dynamic[tables[t].size_tag] / sizeof(Elf64_Rela);

        for (i = 0; i < count; i++) {
            symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];

            if (symbol->st_shndx != SHN_UNDEF
                || ngx_strcmp(names + symbol->st_name, name) != 0)
            {
                continue;
            }

            if (ngx_batchrsa_write_entry(
                    &executable, executable.base + relocations[i].r_offset,
                    replacement)
                != NGX_OK)
            {
                ngx_log_error(NGX_LOG_EMERG, log, ngx_errno,
                              "batchrsa: mprotect() failed for nginx's import "
                              "of %s()",
                              name);
                return NGX_ERROR;
            }

            redirected = 1;
        }
    }

    if (!redirected) {
        ngx_log_error(NGX_LOG_EMERG, log, 0,
                      "nginx does not import %s() from a shared AWS-LC, which "
                      "the batchrsa module requires: build AWS-LC with "
                      "-DBUILD_SHARED_LIBS=ON, and link nginx again",
                      name);
        return NGX_ERROR;
    }

    return NGX_OK;
}


/* The first object is the executable. */

static int
ngx_batchrsa_read_executable(struct dl_phdr_info *info, size_t size, void *data)
{
    ngx_batchrsa_executable_t *executable = data;

    uintptr_t         start;
    const Elf64_Dyn  *entry;
    const Elf64_Phdr *segment;

    executable->base = info->dlpi_addr;

    for (segment = info->dlpi_phdr;
         segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
    {
        start = executable->base + segment->p_vaddr;

        if (segment->p_type == PT_GNU_RELRO) {
            executable->relro_start = start & ~(ngx_pagesize - 1);
            executable->relro_end =
                (start + segment->p_memsz) & ~(ngx_pagesize - 1);
        }

        if (segment->p_type != PT_DYNAMIC) {
            continue;
        }

        for (entry = (const Elf64_Dyn *) start; entry->d_tag != DT_NULL;
             entry++)
        {
            if (entry->d_tag < DT_NUM) {
                executable->dynamic[entry->d_tag] = entry->d_un.d_val;
            }
        }
    }

    return 1;
}


/* glibc relocates the dynamic section on most architectures; musl does not. */

static const void *
ngx_batchrsa_get_table(ngx_batchrsa_executable_t *executable, int tag)
{
    uintptr_t address;

    address = executable->dynamic[tag];

    if (address < executable->base) {
        address += executable->base;
    }

    return (const void *) address;
}


static ngx_int_t
ngx_batchrsa_write_entry(ngx_batchrsa_executable_t *executable,
                         uintptr_t address, uintptr_t value)
{
    void      *page;
    ngx_uint_t read_only;

    page = (void *) (address & ~(ngx_pagesize - 1));
    read_only =
        address >= executable->relro_start && address < executable->relro_end;

    if (read_only && mprotect(page, ngx_pagesize, PROT_READ | PROT_WRITE) == -1)
    {
        return NGX_ERROR;
    }

    *(uintptr_t *) address = value;

    if (read_only && mprotect(page, ngx_pagesize, PROT_READ) == -1) {
        return NGX_ERROR;
    }

    return NGX_OK;
}

/* NOLINTEND(performance-no-int-to-ptr) */
