package batchrsa

import (
	"context"
	"crypto"
	"fmt"
	"slices"
	"sync/atomic"

	"batchrsa.invalid/batchrsa/internal/wire"
)

// A Family is the keys that shared a modulus when it was fetched. Requests share a batch only if
// their keys differ, so take the keys in turn.
type Family struct {
	keys []*Key
	turn atomic.Uint64
}

// Next deals out the keys round robin.
func (f *Family) Next() *Key {
	return f.keys[(f.turn.Add(1)-1)%uint64(len(f.keys))]
}

// Keys returns the members, by exponent.
func (f *Family) Keys() []*Key {
	return slices.Clone(f.keys)
}

// Family asks the daemon for the family of a public key. One that is not RSA is a family of one.
func (c *Client) Family(ctx context.Context, member crypto.PublicKey) (*Family, error) {
	key, err := c.Key(member)
	if err != nil {
		return nil, err
	}
	keys, err := c.list(ctx, &wire.ListKeys{FamilyOf: key.id[:]}, true)
	if err == nil && len(keys) == 0 {
		err = ErrKeyNotLoaded
	}
	if err != nil {
		return nil, key.wrapError("get family", err)
	}
	return &Family{keys: keys}, nil
}

// Keys lists the RSA keys that the daemon lets this process use. It leaves out any whose exponent is
// too large for crypto/rsa.
func (c *Client) Keys(ctx context.Context) ([]*Key, error) {
	keys, err := c.list(ctx, &wire.ListKeys{}, false)
	return keys, c.wrapError("list keys", nil, err)
}

// AllKeys is Keys with the keys of every type.
func (c *Client) AllKeys(ctx context.Context) ([]*Key, error) {
	keys, err := c.list(ctx, &wire.ListKeys{}, true)
	return keys, c.wrapError("list keys", nil, err)
}

func (c *Client) list(ctx context.Context, query *wire.ListKeys, allTypes bool) ([]*Key, error) {
	var keys []*Key
	seen := map[string]bool{} // a reload between two pages may list a key twice
	for {
		response, err := c.exchange(ctx, &wire.Request{Operation: &wire.Request_ListKeys{ListKeys: query}})
		if err != nil {
			return nil, err
		}
		page := response.GetKeyList()
		if page == nil {
			return nil, fmt.Errorf("%w: no key_list", ErrProtocol)
		}
		if allTypes {
			page.Keys = append(page.Keys, page.EcKeys...)
		}
		for _, listed := range page.Keys {
			if seen[string(listed.Id)] || !isUsable(listed) {
				continue
			}
			seen[string(listed.Id)] = true
			key, err := c.listedKey(listed)
			if err != nil {
				return nil, err
			}
			keys = append(keys, key)
		}
		if query.PageToken = page.NextPageToken; len(query.PageToken) == 0 {
			return keys, nil
		}
	}
}

func isUsable(listed *wire.Key) bool {
	if listed.Type == wire.KeyType_KEY_TYPE_RSA {
		return listed.Exponent != 0 && listed.Exponent < 1<<31
	}
	return listed.Type <= wire.KeyType_KEY_TYPE_ED25519
}

func (c *Client) listedKey(listed *wire.Key) (*Key, error) {
	public, err := parseKeyInfo(listed.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("%w: %v", ErrProtocol, err)
	}
	key, err := c.newKey(public)
	if pss := listed.Pss; err == nil && pss != nil {
		key.pss = &PSSLimits{cryptoHash(pss.Hash), cryptoHash(pss.Mgf1Hash), int(pss.MinSaltLength)}
	}
	return key, err
}
