// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A debugger's way into a debug enclave. The monitor, too, refuses all others. */
#include <linux/slab.h>

#include "monitor.h"
#include "paging.h"
#include "vma.h"

/* EDBGRD and EDBGWR move whole words. */
#define WORD sizeof(u64)

static int access_page(struct nsgx_enclave *enclave, unsigned long address, void *buffer,
		       size_t length, bool write, vm_flags_t flags)
{
	struct nsgx_page *page = nsgx_page_get(enclave, address & PAGE_MASK, flags, false);
	u32 offset = ALIGN_DOWN(offset_in_page(address), WORD);
	struct nestedsgx_debug_access request = {
		.enclave = enclave->handle,
		.offset = offset,
		.length = ALIGN(offset_in_page(address) + length, WORD) - offset,
	};
	u8 *words __free(kfree) = NULL;

	if (IS_ERR(page))
		return PTR_ERR(page);
	words = kmalloc(PAGE_SIZE, GFP_KERNEL);
	if (!words)
		return -ENOMEM;
	request.page = page->epc_page;
	request.data = __pa(words);

	if (nsgx_call(EDBGRD, &request))
		return -EIO;
	if (!write) {
		memcpy(buffer, words + address % WORD, length);
		return 0;
	}
	memcpy(words + address % WORD, buffer, length);
	return nsgx_call(EDBGWR, &request) ? -EIO : 0;
}

/**
 * nsgx_debug_access() - Read or write an enclave's memory, up to the end of a page
 * @enclave:	the enclave
 * @address:	where
 * @buffer:	kernel memory
 * @length:	the most bytes to move
 * @write:	whether they go into the enclave
 * @flags:	those of the mapping that is used, if any
 *
 * Return: how many bytes it moved, or an errno.
 */
int nsgx_debug_access(struct nsgx_enclave *enclave, unsigned long address, void *buffer,
		      size_t length, bool write, vm_flags_t flags)
{
	if (nsgx_enclave_stage(enclave) == NSGX_OPENED || !(enclave->attributes & SGX_ATTR_DEBUG))
		return -EFAULT;
	length = min(length, PAGE_SIZE - offset_in_page(address));
	return nsgx_with_room(enclave,
			      access_page(enclave, address, buffer, length, write, flags)) ?: length;
}
