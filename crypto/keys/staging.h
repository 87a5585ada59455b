/*
 * `batchrsa remove` of earlier releases moved key files to this subdirectory of the key directory
 * before it deleted them, and left them there if it was killed. The keystore restores them.
 */
#ifndef KEYS_STAGING_H
#define KEYS_STAGING_H

#define STAGING_DIRECTORY ".removing"

#endif
