/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Layer 6: the files /dev/sgx_enclave and /dev/sgx_provision, and their ioctls. */
#ifndef NSGX_FILE_H
#define NSGX_FILE_H

#include "enclave.h"

/* add.c */
int nsgx_add_pages(struct nsgx_enclave *enclave, void __user *user_argument);

/* modify.c */
int nsgx_restrict_permissions(struct nsgx_enclave *enclave, void __user *user_argument);
int nsgx_modify_types(struct nsgx_enclave *enclave, void __user *user_argument);
int nsgx_remove_pages(struct nsgx_enclave *enclave, void __user *user_argument);

/* build.c */
extern const struct file_operations nsgx_provision_fops;
long nsgx_enclave_ioctl(struct file *file, unsigned int command, unsigned long argument);

/* file.c */
extern const struct file_operations nsgx_enclave_fops;

#endif
