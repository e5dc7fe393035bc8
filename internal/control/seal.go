package control

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
)

// Jobs and work orders hold URLs with their passwords and signatures. So they
// cross NATS sealed, under keys that lie only in the group's record in etcd.

const keyBytes = 32

var errSeal = errors.New("it is not sealed with the group's key: run one release on all daemons")

// NewOrderKey returns a key for one group's work orders.
func NewOrderKey() string {
	key := make([]byte, keyBytes)
	rand.Read(key)
	return hex.EncodeToString(key)
}

// JobKey returns the key for an encoded job. It follows from the job, so that any
// consumer with that job can answer for it, but not from the job's digest.
func JobKey(encoded []byte) string {
	mac := hmac.New(sha256.New, []byte("speechfeed job key"))
	mac.Write(encoded)
	return hex.EncodeToString(mac.Sum(nil))
}

// sealer returns AES-GCM that puts a random nonce before each message.
func sealer(key string) (cipher.AEAD, error) {
	decoded, err := hex.DecodeString(key)
	if err != nil || len(decoded) != keyBytes {
		return nil, errSeal
	}
	block, err := aes.NewCipher(decoded)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
